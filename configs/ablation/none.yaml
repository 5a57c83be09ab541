# @package _global_
# The method as it is, to stand beside its ablations.

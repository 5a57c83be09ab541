# @package _global_
# The published settings of each method.

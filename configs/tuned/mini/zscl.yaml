# @package _global_
# Chosen on validation rows by `make study`.
method:
  average_every: 5
  l2_weight: 0.01

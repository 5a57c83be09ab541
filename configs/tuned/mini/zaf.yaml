# @package _global_
# Chosen on validation rows by `make study`.
method:
  weight: 0.3

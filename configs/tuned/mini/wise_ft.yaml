# @package _global_
# Chosen on validation rows by `make study`.
method:
  share: 0.8

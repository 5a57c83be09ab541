# @package _global_
label: FR-T
method:
  refresh: text
  alpha: 0.05

# @package _global_
label: FR-TV
method:
  refresh: both
  alpha: 0.05

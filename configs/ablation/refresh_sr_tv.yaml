# @package _global_
label: SR-TV
method:
  refresh: both
  alpha: 0.01

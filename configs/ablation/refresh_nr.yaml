# @package _global_
label: NR
method:
  refresh: none
  alpha: 0

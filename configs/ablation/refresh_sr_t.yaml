# @package _global_
label: SR-T
method:
  refresh: text
  alpha: 0.01

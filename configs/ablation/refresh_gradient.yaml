# @package _global_
label: refresh_gradient
method:
  refresh_gradient: true

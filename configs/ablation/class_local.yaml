# @package _global_
label: class_local
method:
  granularity: class

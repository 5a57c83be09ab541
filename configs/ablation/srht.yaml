# @package _global_
label: srht
method:
  sketch: srht

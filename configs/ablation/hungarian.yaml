# @package _global_
label: hungarian
method:
  pairing: hungarian

# @package _global_
label: random_init
method:
  init: random

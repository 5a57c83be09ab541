# @package _global_
label: no_moments
method:
  omega: []

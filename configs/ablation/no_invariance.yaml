# @package _global_
label: no_invariance
method:
  lambda_invariance: 0
  views: 0

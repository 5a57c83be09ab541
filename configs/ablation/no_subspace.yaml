# @package _global_
label: no_subspace
method:
  lambda_subspace: 0

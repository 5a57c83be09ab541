# @package _global_
label: no_spectral
method:
  lambda_spectral: 0

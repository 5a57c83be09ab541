# @package _global_
label: no_covariance_ema
method:
  beta: 0

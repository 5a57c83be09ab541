# @package _global_
label: no_certificate_ema
method:
  alpha: 0

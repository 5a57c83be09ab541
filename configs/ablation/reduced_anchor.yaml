# @package _global_
label: reduced_anchor
method:
  anchor:
    fraction: 0.2

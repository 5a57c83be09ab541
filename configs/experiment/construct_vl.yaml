# @package _global_
defaults:
  - override /track: construct_vl

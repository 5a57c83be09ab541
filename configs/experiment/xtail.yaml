# @package _global_
defaults:
  - override /track: xtail

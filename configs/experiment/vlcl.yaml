# @package _global_
defaults:
  - override /track: vlcl

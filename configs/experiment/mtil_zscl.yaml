# @package _global_
# MTIL as its authors ran it.
defaults:
  - override /adapter: full
  - override /track: mtil
  - override /trainer: zscl

# @package _global_
# The same grids on the mini experiments, for a CPU.
defaults: [full, _self_]

scale:
  name: mini
  prefix: mini_
  seeds: "0"
  sketch_seeds: range(2)
  backbones: lite,debug
  table1_on_clip: ""
  table2_on_clip: ""

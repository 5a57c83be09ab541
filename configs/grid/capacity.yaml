# @package _global_
# Figure 2: k by h, with time and memory.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl,${scale.prefix}construct_vl
      tuned: none
      method.k: 16,32,48,64,80,96,128
      method.h: 128,192,256,320,384
      seed: ${scale.seeds}

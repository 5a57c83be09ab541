# @package _global_
# Table 10.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl
      tuned: none
      backbone: ${scale.backbones}
      seed: ${scale.seeds}

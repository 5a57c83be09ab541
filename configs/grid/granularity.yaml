# @package _global_
# Figure 9: global and local certificates.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil
      tuned: none
      ablation: none,class_local,concept_local
      seed: ${scale.seeds}

# @package _global_
# Table 15.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl
      method: finetune,feature_l2,mod_x,picca
      seed: ${scale.seeds}

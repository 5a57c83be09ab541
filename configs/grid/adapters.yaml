# @package _global_
# Table 11.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl
      tuned: none
      ablation: none,lora_32,lora_64,last_block,all_weights
      seed: ${scale.seeds}

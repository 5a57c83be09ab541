# @package _global_
# Table 14: time and memory over plain LoRA.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil
      tuned: none
      method: finetune,picca
      seed: ${scale.seeds}

# @package _global_
# Figure 7: LoRA's settings, one at a time.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl
      tuned: none
      adapter: >-
        lora,
        {rank:8},{rank:32},
        {alpha:8},{alpha:32},
        {dropout:0},{dropout:0.1}
      seed: ${scale.seeds}

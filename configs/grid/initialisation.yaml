# @package _global_
# Table 7: where the certificate starts.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}xtail
      tuned: none
      ablation: none,reduced_anchor,random_init
      seed: ${scale.seeds}

# @package _global_
# Figure 4 and Table 13: the runs that `picca stress` then probes.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}xtail,${scale.prefix}vlcl,${scale.prefix}construct_vl
      tuned: none
      ablation: none,no_invariance
      seed: ${scale.seeds}

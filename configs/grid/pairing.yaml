# @package _global_
# Figure 10. The smaller the ridge, the more the correlations crowd against 1.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl
      tuned: none
      method.pairing: sorted,hungarian
      method.ridge: 1e-5,1e-4,1e-3,1e-2
      seed: ${scale.seeds}

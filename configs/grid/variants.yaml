# @package _global_
# Tables 8 and 9: the subspace loss, and gradient through the refresh.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl
      tuned: none
      ablation: none,principal_angles,refresh_gradient
      seed: ${scale.seeds}

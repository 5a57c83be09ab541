# @package _global_
# Figures 6 and 7, one key at a time. The values around the defaults are ours.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl,${scale.prefix}construct_vl
      tuned: none
      method: >-
        picca,
        {lambda_spectral:0.5},{lambda_spectral:2},
        {lambda_subspace:0.5},{lambda_subspace:2},
        {lambda_invariance:0.1},{lambda_invariance:0.4},
        {alpha:0.005},{alpha:0.05},
        {beta:0.005},{beta:0.05},
        {ridge:1e-4},{ridge:1e-2},
        {eigenvalue_floor:1e-2},
        {xi:0},{xi:0.2},
        {omega:[0.2]},{omega:[0.2,0.1,0.05]},
        {solver:power,power_steps:1},{solver:power,power_steps:3},{solver:power,power_steps:5},
        {whitening:newton_schulz}
      seed: ${scale.seeds}

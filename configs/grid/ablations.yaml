# @package _global_
# Table 3: one factor at a time.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl,${scale.prefix}construct_vl
      tuned: none
      ablation: none,no_spectral,no_subspace,no_invariance,no_certificate_ema,no_covariance_ema,no_moments,hungarian,srht
      seed: ${scale.seeds}

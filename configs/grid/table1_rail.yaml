# @package _global_
# Table 1: RAIL. MTIL has too many images for its dual form.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}xtail
      method: rail
      method.form: primal
      seed: ${scale.seeds}

# @package _global_
# What every grid shares, at the paper's size.
scale:
  name: full
  prefix: ""  # of the experiments
  seeds: 0,1,2
  sketch_seeds: range(10)
  backbones: vit_b16,vit_l14,vit_l14_336
  # The methods that need CLIP's own transformers, or generated images.
  table1_on_clip: ",lada,diki,moe_adapters"
  table2_on_clip: ",gift"
  out: runs

hydra:
  mode: MULTIRUN
  # The same job always gets the same folder, so a repeated grid skips it or resumes it.
  sweep:
    dir: ${scale.out}/${scale.name}/${hydra.runtime.choices.grid}
    subdir: ${job_folder:${hydra.overrides.task}}

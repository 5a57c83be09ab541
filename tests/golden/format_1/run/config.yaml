track:
  name: mtil
  tasks:
  - warm
  - cool
  held_out: []
  shots: null
  score_on: test
  max_test: null
  templates: null
  concepts: null
  buckets: []
order:
  name: default
  tasks: null
  xtail_tasks: null
  reverse: false
data:
  root: data
  download: true
  skip_bad_images: false
  reference_images: imagenet_train
  reference_texts: conceptual_captions
backbone:
  name: debug
  model: picca-debug
  pretrained: random
  quick_gelu: null
adapter:
  name: lora
  rank: 1
  alpha: 16.0
  dropout: 0.05
  targets:
  - v
  image_blocks: null
  text_blocks: null
  train_logit_scale: false
trainer:
  name: paper
  batch_size: 8
  epochs: auto
  steps_per_task: 12
  lr_image: 0.01
  lr_text: 0.01
  task_lr_scale: {}
  warmup_steps: 0
  weight_decay: 0.05
  clip_norm: 1.0
  label_smoothing: 0.0
  crop_scale:
  - 0.9
  - 1.0
  early_stopping: false
  patience: 2
  validate_every: null
  precision: auto
  accelerator: cpu
  devices: 1
  micro_batch_size: 128
  eval_batch_size: 128
  eval_cache_gb: 32.0
  memo_gb: 0.125
  workers: auto
  checkpoint_every: 1
drift:
  k: 2
  ridge: 0.001
  pairs: 4096
logger:
  mode: disabled
  project: picca
  entity: null
  group: null
  name: null
  tags: []
seed: 0
objective: avg
label: null
method:
  _target_: picca.methods.picca.PiCCA
  k: 2
  h: 2
  lambda_spectral: 1.0
  lambda_subspace: 0.1
  lambda_invariance: 0.2
  xi: 0.1
  omega:
  - 0.2
  - 0.1
  eta: 1.0
  pairing: sorted
  subspace_loss: projector
  beta: 0.0
  covariance: running
  view_covariance: batch
  ridge: 0.001
  eigenvalue_floor: 1.0e-05
  whitening: eigh
  newton_schulz_steps: 20
  whitening_gradient: true
  solver: exact
  power_steps: 3
  min_correlation: 0.001
  sketch: gaussian
  sketch_seed: 0
  form: projectors
  init: anchor
  alpha: 0.01
  refresh: both
  refresh_gradient: false
  name: picca
  precision: fp64
  views: 4
  perturbation:
    strength: 0.5
    pool: in_distribution
    template_jitter: true
    synonym_swap: true
    paraphrases: null
  anchor:
    data: null
    fraction: 1.0
    max_pairs: 4096
    templates: 1.0
  granularity: global
  groups: 4
choices:
  grid: null
  scale: null
  ablation: null
  experiment: null
  logger: none
  trainer: paper
  method: picca
  order: default
  track: mtil
  adapter: lora
  backbone: debug
  tuned: paper/picca

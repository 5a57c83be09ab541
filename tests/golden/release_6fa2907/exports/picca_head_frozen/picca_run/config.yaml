track:
  name: mtil
  tasks:
  - march
  - april
  held_out: []
  shots: null
  score_on: test
  max_test: null
  templates: null
  concepts: null
  buckets: []
  steps: null
  base_classes: null
  class_order: null
  recipe: null
  protocol: null
  options: null
order:
  name: default
  tasks: null
  xtail_tasks: null
  reverse: false
data:
  root: data
  download: false
  skip_bad_images: false
  reference_images: imagenet_train
  reference_texts: conceptual_captions
backbone:
  name: backbone
  model: backbone
  pretrained: null
  quick_gelu: null
  based_on: null
  follow_weights: true
adapter:
  name: none
  rank: 16
  alpha: 16.0
  dropout: 0.0
  targets: null
  image_blocks: null
  text_blocks: null
  train_logit_scale: false
trainer:
  name: paper
  batch_size: 8
  epochs: auto
  task_epochs: {}
  steps_per_task: 4
  lr_image: 0.00015
  lr_text: 0.0001
  task_lr_scale: {}
  lr_schedule: cosine
  lr_floor: 0.0
  warmup_steps: 0
  warmup_fraction: 0.0
  weight_decay: 0.05
  clip_norm: 1.0
  label_smoothing: 0.0
  crop_scale:
  - 0.9
  - 1.0
  flip: false
  unaugmented: []
  image_views: null
  early_stopping: false
  patience: 2
  validate_every: null
  precision: auto
  accelerator: auto
  devices: 1
  micro_batch_size: 128
  eval_batch_size: 128
  eval_cache_gb: 32.0
  feature_cache_gb: 20.0
  memo_gb: 0.125
  workers: auto
  checkpoint_every: 200
  log_term_gradients: false
  deterministic: false
  hang_timeout: 600
drift:
  k: 64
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
continue_from: null
earlier_settings: null
module_dirs: []
method:
  _target_: picca.methods.picca_head_frozen.FrozenHead
  name: picca_head_frozen
  head:
    middle_layers: true
    shrinkages:
    - 0.03
    - 0.1
    - 0.3
    - 0.6
    - 0.9
    text_weights:
    - 0.05
    - 0.2
    - 0.35
    - 0.5
    - 0.7
    - 1.0
    - 1.4
    gaussian_weights:
    - 0.003
    - 0.005
    - 0.008
    - 0.012
    - 0.018
    - 0.027
    - 0.04
    - 0.06
    - 0.09
    - 0.15
    - 0.3
    left_out_rows: 1024
choices:
  grid: null
  scale: null
  ablation: null
  experiment: null
  logger: none
  trainer: paper
  method: picca_head_frozen
  order: default
  track: mtil
  adapter: none
  backbone: backbone
  tuned: paper/picca_head_frozen

# The schedule of MTIL's authors. Its rate is for adapter=full.
defaults: [paper, _self_]

name: zscl
batch_size: 64
steps_per_task: 1000
lr_image: ${own_lr:1e-5}  # unless the method has its own
lr_text: ${own_lr:1e-5}
task_lr_scale:
  aircraft: ${own_lr:5,aircraft}
  mnist: ${own_lr:5,mnist}
lr_schedule: cosine
lr_floor: 0.0
warmup_steps: 100
weight_decay: 0.0
clip_norm: null
label_smoothing: 0.2
crop_scale: [0.9, 1.0]
flip: false
unaugmented: []
image_views: null
early_stopping: false

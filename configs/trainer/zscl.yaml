# The schedule of MTIL's authors. Its rate is for adapter=full.
defaults: [paper, _self_]

name: zscl
batch_size: 64
steps_per_task: 1000
lr_image: 1e-5
lr_text: 1e-5
task_lr_scale: {aircraft: 5, mnist: 5}
warmup_steps: 100
weight_decay: 0.0
clip_norm: null
label_smoothing: 0.2
early_stopping: false

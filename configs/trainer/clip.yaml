# Short tasks for real CLIP on two CPU cores, with the frozen blocks' output cached.
defaults: [paper, _self_]

name: clip
batch_size: 64
steps_per_task: 40
lr_image: ${own_lr:1e-3}  # unless the method has its own
lr_text: ${own_lr:1e-3}
warmup_steps: 0
crop_scale: [0.9, 1.0]  # the same views for every method
flip: false
unaugmented: []
image_views: 2
early_stopping: false
precision: fp32  # on a GPU too, so that its runs stand beside a CPU's
eval_batch_size: 64
memo_gb: 2       # holds the test prompts of clip_mtil, and a run's rewordings

# Short tasks for two CPU cores.
defaults: [paper, _self_]

name: mini
batch_size: 64
steps_per_task: 30
lr_image: 2e-3
lr_text: 2e-3
early_stopping: false
eval_batch_size: 64

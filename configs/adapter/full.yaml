name: full
dropout: 0.0  # LoRA's; there is none here
train_logit_scale: false

# Every weight of each tower's last block.
name: last_block
dropout: 0.0        # LoRA's; there is none here
image_blocks: null  # how many blocks, from the top; null: one
text_blocks: null
train_logit_scale: false

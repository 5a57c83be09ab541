name: lora
rank: 16
alpha: 16
dropout: 0.05
targets: null       # null: every projection; or some of q, k, v, out, mlp_in, mlp_out, conv
image_blocks: null  # how many blocks, from the top; null: all
text_blocks: null
train_logit_scale: false

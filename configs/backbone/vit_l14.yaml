# @package _global_
backbone:
  name: vit_l14
  model: ViT-L-14
  pretrained: openai
  quick_gelu: null
  based_on: null
  follow_weights: true

trainer:
  micro_batch_size: 48  # fits 40 GB, by the estimate in docs/distributed.md

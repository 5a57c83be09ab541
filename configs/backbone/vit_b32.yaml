name: vit_b32
model: ViT-B-32
pretrained: openai
quick_gelu: null
based_on: null
follow_weights: true

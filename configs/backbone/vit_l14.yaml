name: vit_l14
model: ViT-L-14
pretrained: openai
quick_gelu: null
based_on: null
follow_weights: true

name: vit_l14_336
model: ViT-L-14-336
pretrained: openai
quick_gelu: null
based_on: null
follow_weights: true

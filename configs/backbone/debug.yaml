# A tiny CLIP with random weights, on the same code path as the real ones.
name: debug
model: picca-debug
pretrained: random
quick_gelu: null
based_on: null
follow_weights: true

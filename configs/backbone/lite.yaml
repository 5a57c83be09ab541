# ResNet-18 and MiniLM, aligned through the ImageNet class names. It trains on a CPU, and is not CLIP.
name: lite
model: picca-lite
pretrained: null
quick_gelu: null
based_on: null
follow_weights: true

name: vit_b16
model: ViT-B-16
pretrained: openai  # an open_clip tag, a weights file, or random
quick_gelu: null    # null: as the tag says. A weights file needs true (OpenAI's) or false
based_on: null    # or the tag that the file was tuned from, which also gives its preprocessing
follow_weights: true

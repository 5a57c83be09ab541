# @package _global_
defaults:
  - override /backbone: lite
  - override /track: vlcl
  - override /trainer: mini

adapter:
  image_blocks: 2
  text_blocks: 2

track:
  tasks: [flickr8k, coco, fashion_products, openmoji]
  held_out: [cifar10]

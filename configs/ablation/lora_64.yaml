# @package _global_
label: lora_64
adapter:
  rank: 64

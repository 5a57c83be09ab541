# @package _global_
label: lora_32
adapter:
  rank: 32

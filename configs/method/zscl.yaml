_target_: picca.methods.zscl.ZSCL
name: zscl
weight: 1.0
temperature: 2.0
l2_weight: 1.0
average_every: 100  # steps
reference:  # unpaired data from outside the track: any prepared sets with a train split
  images: imagenet_train
  texts: conceptual_captions
  batch_size: 64

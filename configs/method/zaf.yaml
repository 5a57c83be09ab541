_target_: picca.methods.zaf.ZAF
name: zaf
weight: 1.0
momentum: 0.85
updates: 12  # at that momentum in a task: its authors' epochs, spread over our steps
reference:  # unpaired data from outside the track: any prepared sets with a train split
  images: imagenet_train
  texts: conceptual_captions
  batch_size: 64

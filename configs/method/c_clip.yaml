_target_: picca.methods.c_clip.CCLIP
name: c_clip
weight: 1.0
share: 0.5  # of each task's update
hidden: 2048

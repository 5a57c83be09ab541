_target_: picca.methods.lwf.LwF
name: lwf
weight: 1.0
temperature: 2.0

_target_: picca.methods.mod_x.ModX
name: mod_x
weight: 20.0
temperature: 0.07

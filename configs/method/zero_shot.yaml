_target_: picca.methods.zero_shot.ZeroShot
name: zero_shot

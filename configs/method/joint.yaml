_target_: picca.methods.joint.Joint
name: joint

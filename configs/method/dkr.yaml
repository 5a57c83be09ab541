# An approximation. Its authors' schedule was not found, so it has the trainer's.
_target_: picca.methods.dkr.DKR
name: dkr
weight: 1.0

# @package _global_
label: principal_angles
method:
  subspace_loss: angles

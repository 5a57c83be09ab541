_target_: picca.methods.wise_ft.WiseFT
name: wise_ft
share: 0.8  # of the new weights

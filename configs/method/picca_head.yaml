defaults: [picca_plus, picca_head_frozen, _self_]

_target_: picca.methods.picca_head.PiCCAHead
name: picca_head

tuned_share: 0.5  # of the text scores; the rest is the pretrained model's

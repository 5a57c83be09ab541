defaults: [construct_vl, _self_]

tasks: [construct_vg_vaw]

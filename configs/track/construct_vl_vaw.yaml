defaults: [construct_vl, _self_]

tasks: [construct_vaw]
concepts: [attribute_size, attribute_material, attribute_color, object_state, attribute_action]

name: construct_vl
tasks: [construct_vg]  # each concept of a data set is a task
concepts: [relation_spatial, attribute_size, attribute_material, relation_action, attribute_color, object_state, attribute_action]
held_out: [imagenet, cifar100, stanford_cars, flowers102, dtd, food101]
max_test: null
score_on: test

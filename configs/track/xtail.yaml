name: xtail
tasks: [aircraft, caltech101, dtd, eurosat, flowers102, food101, mnist, oxford_pets, stanford_cars, sun397]
held_out: [imagenet, cifar100]
shots: 16
templates: null  # null: "a photo of a {}."
max_test: null
score_on: test

name: mtil
tasks: [aircraft, caltech101, cifar100, dtd, eurosat, flowers102, food101, mnist, oxford_pets, stanford_cars, sun397]
held_out: [imagenet]
shots: null      # training images per class; null: all
templates: null  # a list for every task; null: each data set's own
max_test: null   # score a fixed sample of each test split
score_on: test   # val: for tuning

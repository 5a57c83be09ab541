name: s2608
tasks: [caltech101, food101, aircraft, stanford_cars, dtd, eurosat, oxford_pets, cifar100, sun397, flowers102, mnist]

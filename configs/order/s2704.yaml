name: s2704
tasks: [eurosat, caltech101, cifar100, aircraft, flowers102, oxford_pets, stanford_cars, food101, dtd, sun397, mnist]

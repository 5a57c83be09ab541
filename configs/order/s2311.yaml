name: s2311
tasks: [cifar100, caltech101, aircraft, food101, dtd, eurosat, oxford_pets, stanford_cars, flowers102, sun397, mnist]

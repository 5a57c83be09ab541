name: s1806
tasks: [cifar100, dtd, eurosat, stanford_cars, oxford_pets, food101, caltech101, aircraft, sun397, flowers102, mnist]

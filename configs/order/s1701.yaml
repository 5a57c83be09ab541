name: s1701
tasks: [eurosat, dtd, food101, caltech101, aircraft, oxford_pets, stanford_cars, sun397, cifar100, flowers102, mnist]

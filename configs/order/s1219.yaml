name: s1219
tasks: [sun397, caltech101, stanford_cars, food101, oxford_pets, eurosat, dtd, cifar100, aircraft, flowers102, mnist]

name: s2209
tasks: [oxford_pets, sun397, food101, flowers102, caltech101, aircraft, stanford_cars, dtd, eurosat, cifar100, mnist]

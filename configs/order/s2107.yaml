name: s2107
tasks: [flowers102, food101, caltech101, aircraft, stanford_cars, oxford_pets, eurosat, dtd, cifar100, sun397, mnist]

name: s1603
tasks: [oxford_pets, stanford_cars, aircraft, caltech101, cifar100, food101, dtd, eurosat, sun397, flowers102, mnist]

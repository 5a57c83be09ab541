name: s1904
tasks: [stanford_cars, food101, dtd, caltech101, eurosat, aircraft, cifar100, oxford_pets, sun397, flowers102, mnist]

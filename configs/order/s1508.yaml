name: s1508
tasks: [food101, flowers102, cifar100, eurosat, aircraft, sun397, caltech101, stanford_cars, oxford_pets, dtd, mnist]

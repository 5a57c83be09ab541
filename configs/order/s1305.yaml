name: s1305
tasks: [dtd, eurosat, caltech101, aircraft, cifar100, flowers102, sun397, oxford_pets, food101, stanford_cars, mnist]

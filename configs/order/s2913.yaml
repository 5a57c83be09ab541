name: s2913
tasks: [dtd, aircraft, caltech101, food101, oxford_pets, stanford_cars, eurosat, cifar100, sun397, flowers102, mnist]

name: s1402
tasks: [caltech101, aircraft, dtd, oxford_pets, stanford_cars, sun397, food101, eurosat, cifar100, flowers102, mnist]

name: s2001
tasks: [aircraft, eurosat, oxford_pets, food101, caltech101, dtd, stanford_cars, cifar100, sun397, flowers102, mnist]

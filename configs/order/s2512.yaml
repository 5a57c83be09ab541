name: s2512
tasks: [aircraft, dtd, flowers102, food101, oxford_pets, caltech101, stanford_cars, eurosat, cifar100, sun397, mnist]

name: s1027
tasks: [aircraft, caltech101, cifar100, dtd, eurosat, flowers102, food101, mnist, oxford_pets, stanford_cars, sun397]

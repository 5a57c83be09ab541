name: s2415
tasks: [sun397, aircraft, food101, caltech101, dtd, eurosat, stanford_cars, oxford_pets, cifar100, flowers102, mnist]

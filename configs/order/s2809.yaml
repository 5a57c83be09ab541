name: s2809
tasks: [food101, stanford_cars, caltech101, eurosat, sun397, dtd, aircraft, oxford_pets, cifar100, flowers102, mnist]

name: s1132
tasks: [stanford_cars, oxford_pets, food101, eurosat, dtd, aircraft, caltech101, cifar100, sun397, flowers102, mnist]

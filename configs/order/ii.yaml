name: ii
tasks: [stanford_cars, food101, mnist, oxford_pets, flowers102, sun397, aircraft, caltech101, dtd, eurosat, cifar100]
xtail_tasks: [stanford_cars, aircraft, oxford_pets, food101, sun397, mnist, flowers102, dtd, caltech101, eurosat]

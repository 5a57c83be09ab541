name: vlcl
tasks: [flickr30k, coco, pets, lexica, simpsons, wikiart, kream, sketch]
held_out: [imagenet, cifar100, stanford_cars, flowers102, dtd, food101]
max_test: null
score_on: test

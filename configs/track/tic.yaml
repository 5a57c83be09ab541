# TiC-YFCC.
name: tic
tasks: [yfcc]
buckets: [2004-08, 2009-10, 2011-12, 2013-14]
held_out: [imagenet, cifar100, stanford_cars, flowers102, dtd, food101]
max_test: null
score_on: test

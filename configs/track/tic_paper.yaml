# The paper's years. They fit neither YFCC nor RedCaps, so name a dated data set of your own.
defaults: [tic, _self_]

buckets: [2016-17, 2018, 2019-20, 2021-22]

defaults: [tic, _self_]

tasks: [redcaps]
buckets: [2017, 2018, 2019, 2020]

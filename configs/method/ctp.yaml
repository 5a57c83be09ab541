_target_: picca.methods.ctp.CTP
name: ctp
weight: 1.0  # of the topology terms
momentum: 0.9
queue: 1024
temperature: 0.07

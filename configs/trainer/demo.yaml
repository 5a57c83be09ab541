defaults: [mini, _self_]

name: demo
steps_per_task: 30

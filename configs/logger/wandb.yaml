mode: auto  # WANDB_MODE if it is set; else online when logged in, and offline when not
project: picca
entity: null
group: null
name: null
tags: []

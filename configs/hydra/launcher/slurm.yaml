# `-m hydra/launcher=slurm`: one Slurm job per run, one task per GPU. Needs the `slurm` extra.
defaults: [submitit_slurm, _self_]

nodes: 1
tasks_per_node: ${trainer.devices}
gpus_per_node: ${trainer.devices}
cpus_per_task: 8
mem_gb: 128
timeout_min: 720
max_num_timeout: 20  # requeues; each resumes from the last checkpoint
setup: [export SLURM_KILL_BAD_EXIT=1]

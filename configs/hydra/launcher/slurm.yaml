# `-m hydra/launcher=slurm`: one Slurm job per run, one task per GPU. Needs the `slurm` extra.
defaults: [submitit_slurm, _self_]

nodes: 1
tasks_per_node: ${trainer.devices}
gpus_per_node: ${trainer.devices}
cpus_per_task: 8
mem_gb: 128
timeout_min: 720
signal_delay_s: 300  # before the time limit, to save
max_num_timeout: 20  # requeues; each resumes from the last checkpoint
setup:
  # When one task ends, the others have a minute to save, requeue or report.
  - export SLURM_KILL_BAD_EXIT=0 SLURM_WAIT=60
  - export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK  # Slurm 22.05 to 23.02 do not pass it on

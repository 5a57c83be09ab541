#!/bin/bash
# From the checkout: sbatch scripts/train.slurm track=mtil method=picca
# A requeued job keeps its id, and so its folder, and goes on from its last checkpoint.
#SBATCH --job-name=picca
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --kill-on-bad-exit .venv/bin/python train.py "$@"
status=$?

# SIGUSR1 came two minutes before the time limit, and the run has saved itself.
if [ "$status" -eq $((128 + $(kill -l USR1))) ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"

#!/bin/bash
# From the checkout: sbatch scripts/train.slurm track=mtil method=picca
# A requeued job keeps its id, and so its folder, and goes on from its last checkpoint.
#SBATCH --job-name=picca
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# When one task ends, the others have a minute to report why. Slurm 22.05 to 23.02 do not pass the CPUs on.
srun --kill-on-bad-exit=0 --wait=60 --cpus-per-task="$SLURM_CPUS_PER_TASK" .venv/bin/python train.py "$@" &
step=$!

# Five minutes before the time limit, Slurm signals this shell. The ranks then save the run and end.
trap 'out_of_time=1; kill -USR1 "$step"' USR1
wait "$step"
status=$?
if [ "$out_of_time" ]; then
    trap '' USR1
    wait "$step"  # the trap cut the first wait short
    status=$?
fi

# The second case is `scancel --signal=USR1`, which reaches only the ranks.
if { [ "$out_of_time" ] && [ "$status" -ne 0 ]; } || [ "$status" -eq $((128 + $(kill -l USR1))) ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"

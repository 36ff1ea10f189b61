#!/bin/bash
# Runs train.prepare, stage1, stage2 or teach, or train.evaluate's geneval, compbench, judge or ablation, under SLURM
# with one task for each GPU. Submit it with the Python environment active:
#   sbatch train/configs/a800.sbatch train.stage2 --model run1 --data data --out run2
# sbatch's own options, such as --nodes 2, --partition or --time, go before the file's name and override those below.
# The time limit must leave room for work before the signal, which comes 15 minutes ahead of it.
#SBATCH --job-name=ivcot
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=4
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@900
#SBATCH --requeue
#SBATCH --open-mode=append

export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$SLURM_CPUS_PER_TASK}

# When one task ends, the others get ten minutes, in which the first can still save.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=600 python -u -m "$@"
status=$?

if ((status == 128 + $(kill -l USR1))); then
    echo "The time is nearly up. Job $SLURM_JOB_ID goes back into the queue, and will resume."
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"

#!/bin/bash
# A job over four nodes, written by hand, for a Python script that calls remcmpi.sample(model, out, resume=True):
#
#     sbatch slurm/multinode.sbatch python my_model.py
#
# Change the resources, the set-up and the plugin to your site's. For remcmpi's own commands, use `remcmpi submit`.
#SBATCH --job-name=remcmpi
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=24
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# This goes straight to the ranks, so the limit must leave them time to reach sample() first.
#SBATCH --signal=USR1@600

# module load openmpi
# source ~/remcmpi/bin/activate
plugin=${MPI_PLUGIN:-pmix}  # pmi2 for MPICH
most_requeues=10

export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
srun --mpi="$plugin" --kill-on-bad-exit=0 --wait=60 "$@"
status=$?

# scancel also makes the ranks checkpoint, but then the job is no longer running.
state=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)
if [[ $status == 75 && $state == RUNNING ]] && ((${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"

#!/bin/bash
@directives

# SLURM warns this shell before the time limit. The traps come first, since the set-up may be slow.
warned_at='' cancelled=''
trap 'warned_at=${warned_at:-$SECONDS}' USR1
trap 'cancelled=yes' TERM

@setup
restarts=${SLURM_RESTART_COUNT:-0}
@command

requeue() {
    # The bare id of an array's last task would stand for the whole array.
    local job=${SLURM_ARRAY_TASK_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
    job=${job:-$SLURM_JOB_ID}
    # scontrol would bring even a cancelled job back, and scancel's signal may still be on its way.
    if [[ $cancelled || $(squeue --noheader --jobs="$job" --format=%T) == @(COMPLETING|CANCELLED) ]]; then
        return 0
    elif ((restarts >= @requeues)); then
        echo "remcmpi: no requeues are left; 'remcmpi submit resume' goes on" >&2
    else
        echo "remcmpi: requeueing before the time limit" >&2
        scontrol requeue "$job" || echo "remcmpi: not requeued; 'remcmpi submit resume' goes on" >&2
    fi
}

[[ $cancelled ]] && exit 143
starting=$(mktemp)  # rank 0 removes it once a signal no longer kills the ranks
started_at=$SECONDS told='' overdue=''
# Status 75 on one rank must not kill the others, but a rank that dies must not leave them waiting.
@starting="$starting" srun --mpi="$plugin" --export=ALL --kill-on-bad-exit=0 --wait=60 "${command[@]}" &
step=$!

while kill -0 "$step" 2>/dev/null; do
    if [[ $warned_at && ! $told ]] && [[ ! -e $starting || $((SECONDS - started_at)) -gt @start_seconds ]]; then
        kill -USR1 "$step" || true
        told=yes
    fi
    # Compiling, or one long annealing, cannot be interrupted. Better the last checkpoint than a job that has timed out.
    if [[ $warned_at && ! $overdue ]] && ((SECONDS - warned_at >= @grace)); then
        overdue=yes
        requeue
    fi
    sleep 0.5 || true
done

status=0
wait "$step" || status=$?
rm -f "$starting"
if [[ $status == 75 && $warned_at && ! $overdue ]]; then
    requeue
fi
exit "$status"

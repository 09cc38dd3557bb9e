#!/bin/bash
# Run a command beside a throwaway single-node SLURM, and take the cluster down afterwards.
#
#     slurm/test-cluster.sh python slurm/check.py
#     slurm/test-cluster.sh bash
#
# Needs root, and Debian's slurm-wlm, munge, libpmix-dev and iproute2. It leaves any other SLURM alone.
set -euo pipefail

fail() {
    echo "test-cluster: $1" >&2
    exit 2
}

if [[ ${1-} != --inside ]]; then
    (($#)) || fail "usage: $0 COMMAND [ARGUMENT...]"
    ((EUID == 0)) || fail "needs root"
    for program in unshare ip munged mungekey slurmctld slurmd; do
        command -v "$program" >/dev/null || fail "$program is not on PATH"
    done
    # Neither the daemons nor the ranks can be reached from outside this namespace.
    exec unshare --net bash "$0" --inside "$@"
fi
shift
[[ $(ip -oneline link show up) == "" ]] || fail "--inside needs a fresh network namespace"

# Repeats a command until it succeeds, for at most that many seconds.
await() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

node_is_idle() { [[ $(sinfo --noheader --format=%T) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }

start_daemon() {
    setsid "$@" </dev/null >"$home/$1.log" 2>&1 &  # out of reach of Ctrl-C, to cancel jobs afterwards
    daemons=("$!" "${daemons[@]}")
}

take_down() {
    set +e
    if [[ $ready ]]; then
        scancel --partition=test
        await 45 queue_is_empty
    fi
    for pid in "${daemons[@]}"; do
        kill "$pid" && wait "$pid"
    done
    rm -rf "$home"
}

unset "${!SLURM_@}" "${!SBATCH_@}"
home=$(mktemp -d) node=$(hostname -s) daemons=() ready=
export SLURM_CONF=$home/slurm.conf
export OMPI_MCA_oob_tcp_if_include=lo  # Open MPI 4 passes loopback over unless told
trap take_down EXIT
chmod 755 "$home"  # munged insists that its socket be reachable

ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo takes a host with only 127.0.0.1 to have no IPv4

cat >"$SLURM_CONF" <<CONF
ClusterName=remcmpi
SlurmUser=root
SlurmctldHost=$node(127.0.0.1)
NodeName=$node NodeAddr=127.0.0.1 CPUs=16
PartitionName=test Nodes=$node Default=YES

# Everything on disk is in one folder.
StateSaveLocation=$home/controller
SlurmdSpoolDir=$home/node
SlurmctldPidFile=$home/controller.pid
SlurmdPidFile=$home/node.pid

# A requeued job is held until its old credential has expired.
AuthInfo=socket=$home/munge.socket,cred_expire=10
SchedulerParameters=sched_interval=2,batch_sched_delay=0

# No cgroups, binding or mail, and more CPUs than the machine may have.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
CONF
mkdir "$home/controller" "$home/node"

mungekey --create --keyfile="$home/munge.key"
start_daemon munged --foreground --socket="$home/munge.socket" --key-file="$home/munge.key" \
    --pid-file="$home/munge.pid" --seed-file="$home/munge.seed"
await 10 test -S "$home/munge.socket" || fail "munged did not start: $(tail -n 3 "$home/munged.log")"
start_daemon slurmctld -D
start_daemon slurmd -D
await 60 node_is_idle || fail "SLURM did not start: $(tail -n 3 "$home"/slurm*.log)"
ready=yes

"$@"

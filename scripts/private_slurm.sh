#!/usr/bin/env bash
# A one-node Slurm cluster of your own, for the tests: private_slurm.sh start|stop FOLDER
# Its clients need SLURM_CONF=FOLDER/slurm.conf. On Debian: apt-get install slurmctld slurmd slurm-client munge
set -euo pipefail
PATH=$PATH:/usr/sbin
action=$1
mkdir -p "$2"
cd "$2"
export SLURM_CONF=$PWD/slurm.conf

free_port() {
    python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

start() {
    mkdir -p state spool
    # The GPUs are empty files and the CPUs are overstated, so that jobs ask for what they would on a cluster.
    touch gpu{0..7}
    echo "Name=gpu File=$PWD/gpu[0-7]" > gres.conf
    touch plugstack.conf
    cat > slurm.conf <<CONF
ClusterName=picca
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$PWD/munge.socket,cred_expire=10
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MinJobAge=3600
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=64 RealMemory=1000000 Gres=gpu:8
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
    (umask 077 && head -c 128 /dev/urandom > munge.key)
    munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" --pid-file="$PWD/munged.pid" \
        --log-file="$PWD/munged.log" --seed-file="$PWD/munge.seed"
    slurmctld -c
    slurmd
    for _ in $(seq 60); do
        [ "$(sinfo --noheader --partition usual --format %T)" = idle ] && return
        sleep 1
    done
    tail slurmctld.log slurmd.log >&2
    stop
    exit 1
}

stop() {
    timeout 20 scancel --user "$(id -un)" --signal KILL --full || true
    for daemon in slurmd slurmctld munged; do
        [ -f $daemon.pid ] && kill "$(cat $daemon.pid)" || continue
        for _ in $(seq 100); do
            [ -f $daemon.pid ] || break
            sleep 0.1
        done
    done
}

case $action in
    start | stop) $action ;;
    *) echo "Usage: $0 start|stop FOLDER" >&2 && exit 2 ;;
esac

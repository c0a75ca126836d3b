#!/usr/bin/env bash
# Run a command on a one-node SLURM cluster that exists only while the command does. Needs root.
# Usage: local-slurm.sh COMMAND [ARGUMENT...]
#
# The cluster has a network namespace of its own, with nothing in it but loopback. Jobs in the
# partition "urgent" pre-empt those in "normal". /dev/null stands in for the node's one GPU.
set -euo pipefail
: "${1:?usage: $0 COMMAND [ARGUMENT...]}"

if [ "$$" != 1 ]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi

hostname localhost
ip link set lo up
# The resolver offers IPv4 only to a host that has an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=pettrack
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=3
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192 Gres=gpu:1
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
CONF
echo "Name=gpu File=/dev/null" >"$state/gres.conf"

mkdir "$state/controller" "$state/node"
chmod 755 "$state"
mungekey --create --keyfile "$state/munge.key"
munged --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --log-file "$state/munge.log" --seed-file "$state/munge.seed"
slurmctld
slurmd -N localhost

for _ in $(seq 120); do
    if [ "$(sinfo --noheader --partition normal --format %T)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.5
done
echo "The SLURM node did not come up:" >&2
tail "$state"/*.log >&2
exit 1

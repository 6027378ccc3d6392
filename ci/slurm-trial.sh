#!/usr/bin/env bash
# Tries slurm-array.sh on a private one-node Slurm, which it starts and stops again: three merged
# shards must equal one whole run. Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
#
#     ULPWISE=target/release/ulpwise ci/slurm-trial.sh [FILTER...]
set -euo pipefail
array=$(realpath "$(dirname "$0")/slurm-array.sh")
ULPWISE=$(realpath "$(command -v "${ULPWISE:-ulpwise}")")
scratch=$(mktemp -d)
export ULPWISE SLURM_CONF=$scratch/slurm.conf
daemons=()
stop() {
    [ ${#daemons[@]} = 0 ] || kill "${daemons[@]}" || true
    wait
    rm -rf "$scratch"
}
trap stop EXIT
cd "$scratch"
chmod 755 .
mkdir state spool

cat >"$SLURM_CONF" <<CONF
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=3
PartitionName=trial Nodes=ALL Default=YES State=UP
CONF
(umask 077 && head -c 128 /dev/urandom >munge.key)
munged --foreground --key-file "$scratch/munge.key" --socket "$scratch/munge.socket" \
    --pid-file "$scratch/munge.pid" --seed-file "$scratch/munge.seed" 2>munged.log &
daemons+=($!)
sleep 2
slurmctld -D 2>slurmctld.log &
daemons+=($!)
slurmd -D -N localhost 2>slurmd.log &
daemons+=($!)
if ! timeout 60 sh -c 'until sinfo --noheader | grep -q "idle "; do sleep 1; done'; then
    tail ./*.log
    exit 3
fi

sinfo --version
timeout 900 "$array" 3 merged "$@" --on sim32
"$ULPWISE" run "$@" --on sim32 --out whole >/dev/null
"$ULPWISE" diff whole merged | tee diff.log
grep -q '^NO CHANGE' diff.log

#!/usr/bin/env bash
# Spreads one ulpwise run over a Slurm job array, waits for it, and merges the shards into OUT.
#
#     SBATCH_GPUS=1 ci/slurm-array.sh SHARDS OUT [ARGUMENTS OF ulpwise run...]
#
# OUT and the program ($ULPWISE, or ulpwise on PATH) must be visible from the nodes. Slurm's own
# SBATCH_* variables choose the partition, the GPUs and the time limit. The exit code is merge's.
set -euo pipefail
ulpwise=${ULPWISE:-ulpwise}

if [ "${1-}" = --task ]; then
    job=$SLURM_ARRAY_JOB_ID shard=$SLURM_ARRAY_TASK_ID shards=$2 out=$3
    exec "$ulpwise" run "${@:4}" --label "slurm-$job" --partition "hash:$shard/$shards" \
        --out "$out/job-$job/shard-$shard"
fi

if [ $# -lt 2 ] || ! [[ $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SHARDS OUT [ARGUMENTS OF ulpwise run...]" >&2
    exit 2
fi
shards=$1 out=$2
mkdir -p "$out"
# A shard with a failing check fails its task, and is still to be merged.
job=$(sbatch --parsable --wait --job-name ulpwise --array "1-$shards" --export ALL \
    --output "$out/job-%A-shard-%a.log" "$0" --task "$@") || true
job=${job%%;*}
if [ -z "$job" ]; then
    echo "error: Slurm did not take the job" >&2
    exit 3
fi

# The folders bear the job's id, so that no earlier job's shard can stand in for a lost one.
reports=()
for shard in $(seq "$shards"); do
    reports+=("$out/job-$job/shard-$shard")
done
echo "The shards' logs: $out/job-$job-shard-*.log"
exec "$ulpwise" merge "${reports[@]}" --out "$out"

#!/usr/bin/env bash
# Looks for false alarms: the quick profile must pass at every seed.
#
#     ci/seeds.sh 20 --on cuda
#     ci/seeds.sh 5 --on sim64
#
# ULPWISE names the binary. The reports of seeds that fail stay in ulpwise-out/seed-N.
set -u
seeds=${1:?usage: ci/seeds.sh SEEDS [RUN_ARGUMENTS...]}
shift
failed=0
for seed in $(seq "$seeds"); do
    out=ulpwise-out/seed-$seed
    if log=$("${ULPWISE:-ulpwise}" run --seed "$seed" --out "$out" "$@" 2>&1); then
        echo "seed $seed: $(grep '^PASS' <<<"$log")"
        rm -r "$out"
    else
        echo "$log"
        failed=$((failed + 1))
    fi
done
echo "$((seeds - failed)) passed, $failed failed"
[ "$failed" = 0 ]

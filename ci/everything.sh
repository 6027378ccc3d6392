#!/usr/bin/env bash
# All that .ci/run only samples: every simulated chip, every planted fault, and every compiler.
# Run it before a release. After a change to a header in kernels/, add --faults-on-every-chip, which
# takes hours on two cores.
set -euo pipefail
cd "$(dirname "$0")/.."
ULPWISE_GPU_TOOLS=$(ci/amd-tools.sh)
export ULPWISE_GPU_TOOLS
unset ULPWISE_FAULT_STRIDE

step() { printf '\n== %s (%d s in)\n' "$1" "$SECONDS"; }
# One feature set for all, so that the crate is built once.
run_tests() { cargo test --locked --quiet --features rocm "$@"; }

devices=$(cargo run --locked --quiet --features rocm -- devices)
chips=$(grep -o '^sim:[a-z0-9_]*' <<<"$devices")
for chip in $chips; do
    step "the quick profile on $chip"
    ULPWISE_ON=$chip run_tests --test conformance --test regressions
    if [ "${1:-}" = --faults-on-every-chip ]; then
        step "the planted faults on $chip"
        ULPWISE_ON=$chip run_tests --test faults -- --ignored
    fi
done

step "each planted fault, on the first chip on which it shows"
run_tests --test faults -- --ignored

step "each planted fault under the screen, and under NVRTC"
ULPWISE_NVRTC=$ULPWISE_GPU_TOOLS/cuda-13/nvidia/cu13/lib/libnvrtc.so.13 \
    run_tests --lib --test kernels -- --ignored the_screen_flags_every_fault planted_faults_compile

step "every compiler and chip, and the test double of HIP"
run_tests --test amd -- --include-ignored

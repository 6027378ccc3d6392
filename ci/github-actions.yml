# An example for your own repository: copy it to .github/workflows/ulpwise.yml.
# It expects self-hosted runners labelled `gpu`, all of one model and with ulpwise on their PATH,
# and a baseline in ulpwise-baseline.toml (an empty file will do).
name: ulpwise

on:
  workflow_dispatch:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

jobs:
  shard:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - run: >
          ulpwise run --on cuda --require gpus=1,vendor-blas --profile full
          --baseline ulpwise-baseline.toml --label "github-$GITHUB_RUN_ID"
          --partition hash:${{ matrix.shard }}/${{ strategy.job-total }} --out shard
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard
          overwrite: true

  # Make this the required job: it also fails when a shard is lost.
  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: [self-hosted, gpu]
    steps:
      # A self-hosted runner keeps its workspace from one job to the next.
      - run: rm -rf shards report
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: ulpwise merge shards/* --out report
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
          overwrite: true

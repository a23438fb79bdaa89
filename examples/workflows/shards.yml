# Spreads the task in .github/split-merge.yml over three runners, and posts one comment.
# Make `publish` the required check.
name: shards

on:
  pull_request:
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}-${{ github.run_attempt }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  plan:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: plan
        uses: org/split-merge-action@v1
        with:
          step: plan
          shards: 3

  run:
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read # for the findings of the last run, dismissals and the override label
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: org/split-merge-action@v1
        with:
          step: run
          shard: ${{ matrix.shard }}
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}

  merge:
    needs: run
    # It names the shards that failed, and caches the work of the others.
    if: always()
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read # for the findings of the last run, dismissals and the override label
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: org/split-merge-action@v1
        with:
          step: merge

  publish:
    needs: merge
    # GitHub counts a skipped job as a passed check.
    if: always()
    runs-on: ubuntu-latest
    permissions:
      contents: read # for `override-label` and `waivers` in the base's task; `write` also resolves threads
      pull-requests: write
    steps:
      - uses: org/split-merge-action@v1
        with:
          step: publish
          deliver: comment

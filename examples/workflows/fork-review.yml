# Reviews pull requests from forks too, as written by `split-merge init rules --forks`.
name: split-merge

on:
  # Forks get the model key here. That is safe while nothing of theirs runs, so never check out the pull request: the
  # action reads it as data. A review runs none of its commands on a fork, unless the task file says `forks: run`.
  # Give any other kind of task no commands.
  pull_request_target: # zizmor: ignore[dangerous-triggers]
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]

permissions: {}

concurrency:
  # With the attempt in the group, re-running an old commit cannot cancel the check of a new one.
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.ref }}-${{ github.run_attempt }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }} # Only a push makes the work under way worthless.

jobs:
  split-merge:
    name: split-merge
    # GitHub counts a skipped job as a passed check, and an event can be out of date. So skip only what is final.
    if: ${{ !github.event.pull_request.merged_at }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # to comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: org/split-merge-action@v1
        with:
          forks: run
          cache: false # GitHub makes it read-only for this event.
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}

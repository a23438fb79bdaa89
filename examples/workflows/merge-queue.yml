# A required check for a merge queue, with the task in .github/split-merge.yml.
#
# The queue cannot read the pull request's cache, so it pays for the same files once more, and a model's second opinion
# could differ from its first. There the task therefore fails only on work that could not be done. Its own `fail-on`
# holds on the pull request, which cannot enter the queue with this check red. `init --merge-queue` enforces it in both.
name: merge-queue

on:
  pull_request:
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]
  merge_group:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}-${{ github.run_attempt }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  split-merge:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: org/split-merge-action@v1
        with:
          fail-on: ${{ github.event_name == 'merge_group' && 'failure' || '' }}
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}

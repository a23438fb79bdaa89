# The job that runs agents cannot write, and the job that writes has no model key and no checkout.
# The task is in .github/split-merge.yml. Make `publish` the required check.
name: split-privileges

on:
  pull_request:
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}-${{ github.run_attempt }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  run:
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
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}

  publish:
    needs: run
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

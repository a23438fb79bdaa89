# Checks pull requests from forks too; fork-publish.yml posts the result. A fork gets no secrets, so the task in
# .github/split-merge.yml has to be one that needs no key, such as a codemod. Make `run` the required check.
name: fork-run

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

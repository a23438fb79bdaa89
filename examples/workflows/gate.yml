# Fails a pull request whose changed files need edits, and posts the patch in one comment.
name: gate

on:
  pull_request:
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]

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
          prompt: Give every function type hints. Change nothing else.
          include: "*.py"
          fail-on: edits
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}

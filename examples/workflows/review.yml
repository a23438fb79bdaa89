# Reviews the changed lines, comments on them, and sends the findings to code scanning, which in a private
# repository needs GitHub Code Security. The file names its own category, after the task.
# For `/split-merge dismiss` to turn the check green, add the workflow that `split-merge init rules` writes for it.
name: review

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
      security-events: write
      # In a private repository, upload-sarif needs this to look up the run.
      actions: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: review
        uses: org/split-merge-action@v1
        with:
          name: security
          kind: review
          prompt: Find vulnerabilities that this change introduces, and say for each how an attacker would reach it.
          deliver: suggest
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: ${{ !cancelled() && steps.review.outputs.result-dir != '' }}
        uses: github/codeql-action/upload-sarif@8aad20d150bbac5944a9f9d289da16a4b0d87c1e # v4.36.2
        with:
          sarif_file: ${{ steps.review.outputs.result-dir }}/findings.sarif
          # The lines are those of the head, not of the test merge.
          ref: refs/pull/${{ github.event.pull_request.number }}/head
          sha: ${{ github.event.pull_request.head.sha }}

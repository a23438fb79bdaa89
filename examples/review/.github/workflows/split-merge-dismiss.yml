# Reruns the review when a finding is dismissed or answered, so that its check follows. It serves every review task.
# Keep it in a file of its own: in the review's workflow, the check's job would be skipped, and so count as passed.
name: split-merge-dismiss

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] Nothing of the pull request is checked out or run.
    types: [created, edited, deleted]
  pull_request_review_comment:
    types: [created, edited, deleted]

permissions: {}

jobs:
  rerun:
    name: split-merge-dismiss
    if: >-
      (github.event.issue.pull_request || github.event.pull_request) &&
      !startsWith(github.event.comment.body, '<!-- split-merge ') &&
      (github.event.comment.in_reply_to_id || contains(github.event.comment.body, '/split-merge') ||
      contains(github.event.changes.body.from, '/split-merge'))
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.issue.number || github.event.pull_request.number }}
      cancel-in-progress: false # A passer-by's comment must not cancel the job for a maintainer's.
    runs-on: ubuntu-latest
    timeout-minutes: 30 # It waits for a review that is under way.
    permissions:
      actions: write # to run the check again
      pull-requests: read # to find its run
    steps:
      - uses: org/split-merge-action@v1
        with:
          step: rerun

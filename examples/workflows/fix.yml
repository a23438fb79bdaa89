# When a person with write access comments `/split-merge fix`, commits the edits that the task's comment shows.
# `/split-merge fix NAME` chooses among several tasks.
# It takes them from the run that made them, so it needs no model key and no checkout, and pays for nothing.
# A commit by the job's own token leaves the checks waiting for approval; an app's token in `github-token` starts them.
# Give the run that comments the same token, since its comment is found by its author.
name: fix

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] Nothing of the pull request is checked out or run.
    types: [created]

permissions: {}

jobs:
  fix:
    # The action asks GitHub whether the commenter may write, and stops if not.
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/split-merge fix')
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.issue.number }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
      pull-requests: write
    steps:
      - uses: org/split-merge-action@v1
        with:
          step: publish
          run-id: last
          deliver: commit

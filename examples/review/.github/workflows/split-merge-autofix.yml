# When a person with write access comments `/split-merge fix`, commits the fixes that the review's comment shows.
# It takes them from the run that made them, so it needs no model key and no checkout, and pays for nothing.
name: split-merge-autofix

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] Nothing of the pull request is checked out or run.
    types: [created]

permissions: {}

jobs:
  fix:
    name: split-merge-autofix
    # The action asks GitHub whether the commenter may write, and stops if not.
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/split-merge fix')
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.issue.number }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read # to take the result
      contents: write # to commit
      pull-requests: write # to comment
    steps:
      - uses: org/split-merge-action@v1
        with:
          step: publish
          run-id: last
          deliver: commit

# Posts the result of fork-run.yml, whose token is read-only for a fork. It works once it is on the default branch.
# This job can write, so never check out or run the pull request here.
name: fork-publish

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] The artifact is only read, as untrusted data.
    workflows: [fork-run]
    types: [completed]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.workflow_run.head_sha }}

jobs:
  publish:
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read # for `override-label` and `waivers` in the base's task; `write` also resolves threads
      pull-requests: write
    steps:
      - uses: org/split-merge-action@v1
        with:
          step: publish
          deliver: comment
          run-id: ${{ github.event.workflow_run.id }}

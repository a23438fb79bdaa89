# Tries a pull request's own rules on the last 50 changes. The job summary shows what they would block that the base's
# rules do not. Do not make this check required: it runs only when a rule changes, and refuses a fork's.
name: replay

on:
  pull_request:
    paths: ["**/AGENTS.md", "**/CLAUDE.md", ".github/split-merge.yml"]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  replay:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: org/split-merge-action@v1
        with:
          step: replay
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}

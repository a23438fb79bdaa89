name: split-merge

on: workflow_dispatch

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: false

jobs:
  split-merge:
    name: split-merge
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write # to push a branch
      pull-requests: write # to open the pull request
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - uses: org/split-merge-action@v1
        with:
          all: true
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}

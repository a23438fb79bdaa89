# This directory is the root of the organisation's own repository, here org/rules. A run takes the task and the rules
# from the commit that the workflow pins, which lies outside the checkout.
name: Our rules
description: Review a pull request against the organisation's rules and the repository's own.

inputs:
  anthropic-api-key:
    description: The model key.
    required: true

runs:
  using: composite
  steps:
    - uses: org/split-merge-action@v1
      with:
        config: ${{ github.action_path }}/org-rules.yml
        # `auto` adds the rules that the repository has, if it has any.
        rules: |
          ${{ github.action_path }}/rules
          auto
        anthropic-api-key: ${{ inputs.anthropic-api-key }}

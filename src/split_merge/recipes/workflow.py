"""A recipe's workflows. They are written as text, since people will read and edit them."""

from string import Template
from textwrap import indent

from split_merge.recipes import ACTION, Recipe

_WORKFLOW = Template("""\
name: $name

on:$event

permissions: {}

concurrency:
  group: $${{ github.workflow }}-$${{ github.ref }}
  cancel-in-progress: $cancel

jobs:
  split-merge:
    name: $name$condition
    runs-on: ubuntu-latest
    timeout-minutes: $minutes
    permissions:
      contents: $contents
      pull-requests: write # $why
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
$steps
""")
_GATE = {
    "event": """
  pull_request:
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]""",
    "cancel": "${{ github.event.action == 'synchronize' }} # Only a push makes the work under way worthless.",
    "condition": """
    # GitHub counts a skipped job as a passed check, so skip only what cannot be merged.
    if: ${{ !github.event.pull_request.draft && github.event.pull_request.state != 'closed' }}""",
    "minutes": "30",
    "contents": "read",
    "why": "to comment",
}
_MIGRATION = {
    "event": " workflow_dispatch",
    "cancel": "false",
    "condition": "",
    "minutes": "120",
    "contents": "write # to push a branch",
    "why": "to open the pull request",
}

DISMISS_NAME = "split-merge-dismiss"
DISMISS_WORKFLOW = f"""\
# After `/split-merge dismiss`, runs the failed check again, so that it can turn green without a push. It serves every
# review task. Keep it in a file of its own: here, the check's job would be skipped, and so count as passed.
name: {DISMISS_NAME}

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] Nothing of the pull request is checked out or run.
    types: [created]
  pull_request_review_comment:
    types: [created]

permissions: {{}}

jobs:
  rerun:
    name: {DISMISS_NAME}
    if: >-
      (github.event.issue.pull_request || github.event.pull_request) &&
      startsWith(github.event.comment.body, '/split-merge dismiss')
    concurrency:
      group: ${{{{ github.workflow }}}}-${{{{ github.event.comment.id }}}}
      cancel-in-progress: true
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: write # to run the check again
      pull-requests: read # to find its run
    steps:
      - uses: {ACTION}@v1
        with:
          step: rerun
"""


def workflow(recipe: Recipe, name: str, config: str | None) -> str:
    """`config` is the task file, unless that is the default one."""
    steps = indent("\n".join([*recipe.installs, _action_step(recipe, config)]), " " * 6)
    return _WORKFLOW.substitute(_MIGRATION if recipe.migration else _GATE, name=name, steps=steps)


def _action_step(recipe: Recipe, config: str | None) -> str:
    inputs = [f"config: {config}"] if config else []
    inputs += ["all: true"] if recipe.migration else []
    inputs += ["sandbox: true # The task's commands run the repository's code."] if recipe.runs_code else []
    variables = []
    if recipe.secret == "ANTHROPIC_API_KEY":
        inputs.append("anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}")
    elif recipe.secret:
        variables.append(f"{recipe.secret}: ${{{{ secrets.{recipe.secret} }}}}")
    lines = [f"- uses: {ACTION}@v1"]
    for key, entries in (("with", inputs), ("env", variables)):
        lines += [f"  {key}:", *(f"    {entry}" for entry in entries)] if entries else []
    return "\n".join(lines)

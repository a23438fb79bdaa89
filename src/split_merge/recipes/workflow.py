"""A recipe's workflows. They are written as text, since people will read and edit them."""

from string import Template
from textwrap import indent

from split_merge.model.errors import SplitMergeError
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.recipes import ACTION, Recipe

_WORKFLOW = Template("""\
name: $name

on:$events

permissions: {}

concurrency:$concurrency

jobs:
  split-merge:
    name: $name$condition
    runs-on: ubuntu-latest
    timeout-minutes: $minutes
    permissions:
      contents: $contents
      pull-requests: $pulls
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
$steps
""")
_GATE = {
    "concurrency": """
  # With the attempt in the group, re-running an old commit cannot cancel the check of a new one.
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.ref }}-${{ github.run_attempt }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }} # Only a push makes the work under way worthless.""",
    "condition": """
    # GitHub counts a skipped job as a passed check, and an event can be out of date. So skip only what is final.
    if: ${{ !github.event.pull_request.merged_at }}""",
    "minutes": "30",
    "contents": "read",
    "pulls": "write # to comment",
}
_MIGRATION = {
    "events": " workflow_dispatch",
    "concurrency": """
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: false""",
    "condition": "",
    "minutes": "120",
    "contents": "write # to push a branch",
    "pulls": "write # to open the pull request",
}
_TYPES = """
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]"""
_WITH_SECRETS = """
  # Forks get the model key here. That is safe while nothing of theirs runs, so give the task no commands, and never
  # check out the pull request: the action reads it as data.
  pull_request_target: # zizmor: ignore[dangerous-triggers]"""

_PUBLISH = Template("""\
# Posts the result of $gate, whose token is read-only for a fork. It works once it is on the default branch.
# This job can write, so never check out or run the pull request here.
name: $gate-publish

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] The artifact is only read, as untrusted data.
    workflows: [$gate]
    types: [completed]

permissions: {}

concurrency:
  group: $${{ github.workflow }}-$${{ github.event.workflow_run.head_sha }}

jobs:
  publish:
    name: $gate-publish
    if: github.event.workflow_run.conclusion == 'success' || github.event.workflow_run.conclusion == 'failure'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read # to take the result
      contents: read
      pull-requests: write # to comment
    steps:
$steps
""")

DISMISS_NAME = "split-merge-dismiss"
_DISMISS = f"""\
# Reruns the review when a `/split-merge dismiss` is written, edited or deleted, so that its check follows. It serves
# every review task. Keep it in a file of its own: here, the check's job would be skipped, and so count as passed.
name: {DISMISS_NAME}

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] Nothing of the pull request is checked out or run.
    types: [created, edited, deleted]
  pull_request_review_comment:
    types: [created, edited, deleted]

permissions: {{}}

jobs:
  rerun:
    name: {DISMISS_NAME}
    if: >-
      (github.event.issue.pull_request || github.event.pull_request) &&
      (startsWith(github.event.comment.body, '/split-merge dismiss') ||
      (github.event.action != 'created' && !startsWith(github.event.comment.body, '<!-- split-merge ') &&
      (contains(github.event.comment.body, '/split-merge') ||
      contains(github.event.changes.body.from, '/split-merge'))))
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


def workflows(
    recipe: Recipe, task: Task, name: str, config: str | None, *, forks: bool, merge_queue: bool
) -> dict[str, str]:
    """The text of each workflow by its name. `config` is the task file, unless that is the default one."""
    if recipe.migration and (forks or merge_queue):
        raise SplitMergeError(f"{recipe.name} is started by hand, so it takes neither --forks nor --merge-queue.")
    located = [f"config: {config}"] if config else []
    parts, inputs, others = dict(_GATE), [*located], {DISMISS_NAME: _DISMISS} if recipe.reviews else {}
    event = "\n  pull_request:"
    if forks and recipe.secrets:
        if commands := [key for key in COMMAND_KEYS if task.commands(key)]:
            raise SplitMergeError(
                f"{recipe.name} needs a key, and its `{commands[0]}` works on a fork's code, so no workflow can serve "
                "forks safely. Leave out --forks. `forks: skip` in the task lets them pass unchecked."
            )
        event = _WITH_SECRETS
        inputs += ["forks: run", "cache: false # GitHub makes it read-only for this event."]
    elif forks:
        parts["pulls"] = "read # for dismissals and the override label"
        inputs.append(f"step: run # {name}-publish.yml posts the result.")
        publishing = [
            *located,
            "step: publish",
            f"deliver: {task.deliver}",
            "run-id: ${{ github.event.workflow_run.id }}",
        ]
        others[f"{name}-publish"] = _PUBLISH.substitute(gate=name, steps=_steps((), publishing, ()))
    parts["events"] = event + _TYPES + "\n  merge_group:" * merge_queue
    inputs += ["all: true"] if recipe.migration else []
    inputs += ["sandbox: true # The task's commands run the repository's code."] if recipe.runs_code else []
    steps = _steps(recipe.installs, inputs, recipe.secrets)
    return {name: _WORKFLOW.substitute(_MIGRATION if recipe.migration else parts, name=name, steps=steps), **others}


def _steps(installs: tuple[str, ...], inputs: list[str], secrets: tuple[str, ...]) -> str:
    if "ANTHROPIC_API_KEY" in secrets:
        inputs = [*inputs, "anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}"]
    variables = [f"{name}: ${{{{ secrets.{name} }}}}" for name in secrets if name != "ANTHROPIC_API_KEY"]
    lines = [*installs, f"- uses: {ACTION}@v1"]
    for key, entries in (("with", inputs), ("env", variables)):
        lines += [f"  {key}:", *(f"    {entry}" for entry in entries)] if entries else []
    return indent("\n".join(lines), " " * 6)

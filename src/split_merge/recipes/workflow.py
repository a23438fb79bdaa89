"""A recipe's workflows. They are written as text, since people will read and edit them."""

from string import Template
from textwrap import indent

from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Task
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
_TYPES = """
    # `edited` covers a change of the base branch, and the label events serve `override-label`.
    types: [opened, synchronize, reopened, ready_for_review, edited, labeled, unlabeled]"""
_GATE = {
    "events": "\n  pull_request:" + _TYPES,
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
_REPAIR = {
    "events": "\n  pull_request:",
    "concurrency": """
  group: ${{ github.workflow }}-${{ github.ref }}
  # A run that a rebase overtakes still caches its repair, which the next run then gets for free.
  cancel-in-progress: false""",
    "condition": """
    # To repair people's pull requests too, remove this condition.
    if: contains(fromJSON('["dependabot[bot]", "renovate[bot]"]'), github.event.pull_request.user.login)""",
    "minutes": "60",
    "contents": "write # to commit the repair",
    "pulls": "write # to comment",
}
_WITH_SECRETS = """
  # Forks get the model key here. That is safe while nothing of theirs runs, so never check out the pull request: the
  # action reads it as data. A review runs none of its commands on a fork, unless the task file says `forks: run`.
  # Give any other kind of task no commands.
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
FORK_REPLY_NAME = "split-merge-fork-reply"
FIX_NAME = "split-merge-autofix"
SHARED = (DISMISS_NAME, FORK_REPLY_NAME, FIX_NAME)
"""The workflows that serve every task of a repository."""

_RERUN = f"""\
    runs-on: ubuntu-latest
    timeout-minutes: 30 # It waits for a review that is under way.
    permissions:
      actions: write # to run the check again
      pull-requests: read # to find its run
    steps:
      - uses: {ACTION}@v1
        with:
          step: rerun
"""
_DISMISS = f"""\
# Reruns the review when a finding is dismissed or answered, so that its check follows. It serves every review task.
# Keep it in a file of its own: in the review's workflow, the check's job would be skipped, and so count as passed.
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
      !startsWith(github.event.comment.body, '<!-- split-merge ') &&
      (github.event.comment.in_reply_to_id || contains(github.event.comment.body, '/split-merge') ||
      contains(github.event.changes.body.from, '/split-merge'))
    concurrency:
      group: ${{{{ github.workflow }}}}-${{{{ github.event.issue.number || github.event.pull_request.number }}}}
      cancel-in-progress: false # A passer-by's comment must not cancel the job for a maintainer's.
{_RERUN}"""
_FORK_REPLY = f"""\
# A reply in a thread of a fork's pull request gets a read-only token, so this reruns the review in its place.
name: {FORK_REPLY_NAME}

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] Nothing of the pull request is checked out or run.
    workflows: [{DISMISS_NAME}]
    types: [completed]

permissions: {{}}

jobs:
  rerun:
    name: {FORK_REPLY_NAME}
    if: >-
      github.event.workflow_run.event == 'pull_request_review_comment' &&
      github.event.workflow_run.conclusion == 'success' &&
      github.event.workflow_run.head_repository.id != github.event.repository.id
    concurrency:
      group: ${{{{ github.workflow }}}}-${{{{ github.event.workflow_run.head_sha }}}}
      cancel-in-progress: false
{_RERUN}"""
_FIX = f"""\
# When a person with write access comments `/split-merge fix`, commits the fixes that the review's comment shows.
# It takes them from the run that made them, so it needs no model key and no checkout, and pays for nothing.
name: {FIX_NAME}

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] Nothing of the pull request is checked out or run.
    types: [created]

permissions: {{}}

jobs:
  fix:
    name: {FIX_NAME}
    # The action asks GitHub whether the commenter may write, and stops if not.
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/split-merge fix')
    concurrency:
      group: ${{{{ github.workflow }}}}-${{{{ github.event.issue.number }}}}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read # to take the result
      contents: write # to commit
      pull-requests: write # to comment
    steps:
      - uses: {ACTION}@v1
        with:
          step: publish
          run-id: last
          deliver: commit
"""


def workflows(
    recipe: Recipe, task: Task, name: str, config: str | None, *, forks: bool, merge_queue: bool
) -> dict[str, str]:
    """The text of each workflow by its name. `config` is the task file, unless that is the default one."""
    _check_flags(recipe, task, forks=forks, merge_queue=merge_queue)
    inputs = [f"config: {config}"] if config else []
    others = {}
    if recipe.migration:
        parts = dict(_MIGRATION)
        inputs.append("all: true")
    elif task.kind == "repair":
        parts = dict(_REPAIR)
    elif forks and recipe.secrets:
        parts = _GATE | {"events": _WITH_SECRETS + _TYPES}
        inputs += ["forks: run", "cache: false # GitHub makes it read-only for this event."]
    elif forks:
        parts = _GATE | {"pulls": "read # for dismissals and the override label"}
        publishing = ["step: publish", f"deliver: {task.deliver}", "run-id: ${{ github.event.workflow_run.id }}"]
        others[f"{name}-publish"] = _PUBLISH.substitute(gate=name, steps=_steps((), inputs + publishing, ()))
        inputs.append(f"step: run # {name}-publish.yml posts the result.")
    else:
        parts = dict(_GATE)
    if merge_queue:
        parts["events"] += "\n  merge_group:"
    if task.kind == "review":
        others[DISMISS_NAME] = _DISMISS
    if task.kind == "review" and forks:
        others[FORK_REPLY_NAME] = _FORK_REPLY
    if task.autofix:
        others[FIX_NAME] = _FIX
    steps = _steps(recipe.installs, inputs, recipe.secrets)
    return {name: _WORKFLOW.substitute(parts, name=name, steps=steps), **others}


def _check_flags(recipe: Recipe, task: Task, *, forks: bool, merge_queue: bool) -> None:
    if recipe.migration and (forks or merge_queue):
        raise SplitMergeError(f"{recipe.name} is started by hand, so it takes neither --forks nor --merge-queue.")
    commands = _commands_run_on_a_fork(task)
    if forks and recipe.secrets and commands:
        raise SplitMergeError(
            f"This task needs a key, and its `{commands[0]}` works on a fork's code, so no workflow can serve forks "
            "safely. To let forks pass unchecked, put `forks: skip` in this task."
        )


def _commands_run_on_a_fork(task: Task) -> list[str]:
    """Return the keys of the commands that would run on a fork's code. A review can do without its tests and fixes."""
    if task.kind == "review" and task.forks != "run":
        return task.given("command")
    return task.command_keys


def _steps(installs: tuple[str, ...], inputs: list[str], secrets: tuple[str, ...]) -> str:
    if "ANTHROPIC_API_KEY" in secrets:
        inputs = [*inputs, "anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}"]
    variables = [f"{name}: ${{{{ secrets.{name} }}}}" for name in secrets if name != "ANTHROPIC_API_KEY"]
    lines = [*installs, f"- uses: {ACTION}@v1"]
    for key, entries in (("with", inputs), ("env", variables)):
        if entries:
            lines += [f"  {key}:", *(f"    {entry}" for entry in entries)]
    return indent("\n".join(lines), " " * 6)

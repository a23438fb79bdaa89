"""Why a pull request from a fork or from Dependabot cannot be checked, and what a maintainer can do about it."""

from typing import NamedTuple

from split_merge.context import RunContext


class ReasonNotToRun(NamedTuple):
    """Why a pull request is not checked. This is an error, unless the task has `forks: skip`."""

    cause: str
    cure: str

    def __str__(self) -> str:
        return f"{self.cause} {self.cure}"


def refusal_for_untrusted_code(context: RunContext) -> ReasonNotToRun | None:
    """Refuse to run a fork's code in a job that holds the repository's secrets, unless the task allows that."""
    trigger = context.repo.trigger
    if not (trigger and context.fork_code_forbidden):
        return None
    return ReasonNotToRun(
        f"This is a fork's code, and a {trigger.event} job holds the repository's secrets.",
        "Use the pull_request event, or set `forks` to `skip` or `run`.",
    )


def refusal_for_withheld_key(context: RunContext) -> ReasonNotToRun | None:
    """Explain a missing model key, if GitHub has withheld the key from this job."""
    trigger, task = context.repo.trigger, context.task
    if not (trigger and context.key_withheld):
        return None
    if not trigger.fork:
        author = "Dependabot"
        cure = f"Add the key as a Dependabot secret (`gh secret set {_key_variable(context)} --app dependabot`)"
    elif task.has_commands and task.kind != "review":
        # Do not suggest `init --forks`: an edit's commands would run the fork's code in a job that has the key.
        author = "a fork"
        cure = "Push the commits to a branch of this repository"
    else:
        author = "a fork"
        cure = "Run `split-merge init --forks`, push the commits to a branch of this repository"
    return ReasonNotToRun(
        f"GitHub gives no secrets to a pull request from {author}, so there is no model key.",
        f"{cure}, or merge `forks: skip` into the task to pass without checking.",
    )


def _key_variable(context: RunContext) -> str:
    """Return the name of the variable that holds the key of the task's first model."""
    first_model = next(iter(context.task.models), None)
    return next(iter(context.driver.key_variables(context.task, first_model)), "NAME")

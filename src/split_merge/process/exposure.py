"""The warning for a fork's code that runs beside a secret with no sandbox."""

from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.model.trigger import Trigger
from split_merge.process.environment import Environment, is_model_key


def exposure_warning(task: Task, trigger: Trigger | None, environment: Environment) -> str | None:
    keys = [f"`{key}`" for key in COMMAND_KEYS if task.commands(key)]
    if task.sandbox or not keys or not (trigger and trigger.fork):
        return None
    # A private repository can send its secrets to a fork's `pull_request` too.
    has_key = any(is_model_key(name) and value.strip() for name, value in environment.variables.items())
    if not (trigger.privileged or has_key or environment.variables.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN")):
        return None
    return (
        f"A fork's code can run in this task's {' and '.join(keys)}, and from there read the job's secrets. "
        "Set `sandbox: true`."
    )

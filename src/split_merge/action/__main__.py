"""The entry point of `action.yml`: `prepare` tells its steps what is needed, and `work` does the chosen step."""

import json
import os
import secrets
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import click

from split_merge.action.inputs import Inputs
from split_merge.cli.main import finish
from split_merge.cli.publish import perform_publish
from split_merge.drivers.choose import driver_class
from split_merge.drivers.claude.program import OVERRIDE
from split_merge.github import runner
from split_merge.model.errors import SplitMergeError
from split_merge.model.result import FullResult
from split_merge.model.task import Task
from split_merge.render.plan import plan_text
from split_merge.results.folder import RESULT
from split_merge.run.destination import Destination, artifact_name
from split_merge.run.invocation import until_interrupted
from split_merge.run.merge import perform_merge
from split_merge.run.options import Options
from split_merge.run.perform import perform_run
from split_merge.run.preview import preview
from split_merge.run.start import open_run


@dataclass(frozen=True)
class Action:
    options: Options
    inputs: Inputs

    @classmethod
    def from_environ(cls, environ: Mapping[str, str]) -> Self:
        inputs = Inputs.from_json(environ["SPLIT_MERGE_INPUTS"])
        inputs.check()
        return cls(inputs.options(environ), inputs)

    def prepare(self) -> int:
        if not self.options.directory.is_dir():
            raise SplitMergeError(f"working-directory: {self.options.directory} is not a directory.")
        environ, step = self.options.environ, self.inputs.step
        shard = self.options.shard
        task, untrusted = until_interrupted(self._read_task)
        artifact, home = artifact_name(task.name), Path(environ["SPLIT_MERGE_HOME"])
        caches = step != "publish" and self.options.cache
        # actions/cache restores only to the path that was saved, so this one cannot lie in the new home.
        cache = Path(environ["RUNNER_TEMP"]) / "split-merge-cache" / task.name
        cache.mkdir(parents=True, exist_ok=True)
        # No name holds a colon, so no task's prefix is the start of another's.
        prefix = f"split-merge:{task.name}:"
        outputs = {
            "install-claude": json.dumps(
                step in ("all", "run") and driver_class(task).extra == "claude" and not environ.get(OVERRIDE)
            ),
            "restore-cache": json.dumps(caches),
            # Shards leave the saving to the merge, so that there is one cache and it holds their union.
            "save-cache": json.dumps(caches and step != "plan" and not shard and not untrusted),
            "cache-dir": str(cache),
            "cache-prefix": prefix,
            "cache-key": prefix + secrets.token_hex(8),
            "download": {"merge": f"{artifact}@shard-*", "publish": artifact}.get(step, ""),
            "downloads-dir": str(home / "downloads"),
            "upload": "" if step in ("plan", "publish") else f"{artifact}@shard-{shard.number}" if shard else artifact,
        }
        runner.set_outputs(outputs, environ)
        return 0

    def work(self) -> int:
        environ = self.options.environ
        prepared = json.loads(environ["SPLIT_MERGE_PREPARED"])
        cache_dir = Path(prepared["cache-dir"]) if self.options.cache else None
        options = replace(self.options, out=Path(environ["SPLIT_MERGE_HOME"]) / "result", cache_dir=cache_dir)
        step, folders = self.inputs.step, _downloaded(Path(prepared["downloads-dir"]))
        match step:
            case "plan":
                return self._plan(options)
            case "merge":
                full, destination = perform_merge(options, folders, trust_folders=False)
            case "publish":
                full, destination = self._publish(folders, self.inputs.task_to_publish())
            case _:
                full, destination = self._run(options, publish=step == "all")
        runner.set_outputs(runner.result_outputs(full.result, destination.folder), environ)
        if step in ("run", "merge"):
            runner.announce(full, destination.setting, environ)
        if step != "publish":
            destination.show(full, as_json=False)
        return full.result.exit_status

    def _run(self, options: Options, *, publish: bool) -> tuple[FullResult, Destination]:
        try:
            return perform_run(options, publish=publish)
        except KeyboardInterrupt:
            # Cancelled while publishing: the finished work is still to be uploaded.
            if options.out and (options.out / RESULT).exists():
                runner.set_outputs({"result-dir": str(options.out)}, self.options.environ)
            raise

    def _plan(self, options: Options) -> int:
        found = until_interrupted(lambda: preview(options, self.inputs.shards))
        click.echo(plan_text(found))
        runner.set_outputs({"matrix": json.dumps(found.matrix or {"shard": ["1/1"]})}, self.options.environ)
        return 0

    def _publish(self, folders: list[Path], task: Task) -> tuple[FullResult, Destination]:
        if not folders:
            raise SplitMergeError(
                f"There is no artifact {artifact_name(task.name)}. Either the job that runs the task wrote no result, "
                f"and its log says why, or the task is not named {task.name}: then give this step its `name`."
            )
        full, destination = perform_publish(self.options, folders[0], task.name, task.deliver)
        if "deliver" not in self.inputs.given and (asked := full.result.config.deliver) != task.deliver:
            message = f"The result asks for `deliver: {asked}`, which only this step's own `deliver` input can grant."
            runner.warn(message, self.options.environ)
        return full, destination

    async def _read_task(self) -> tuple[Task, bool]:
        """The task, and whether it would run a fork's code next to secrets."""
        if self.inputs.step == "publish":
            return self.inputs.task_to_publish(), False
        async with open_run(replace(self.options, cache=False)) as context:
            return context.task, context.repo.untrusted


def _downloaded(directory: Path) -> list[Path]:
    """One artifact is unpacked in place, and several into a directory each."""
    return [directory] if (directory / RESULT).exists() else sorted(directory.glob("*/"))


def main(phase: str, environ: dict[str, str]) -> int:
    action = Action.from_environ(environ)
    return action.prepare() if phase == "prepare" else action.work()


if __name__ == "__main__":
    # The inputs' secrets must be known before any error is shown.
    _environ = {**os.environ, **Inputs.from_json(os.environ["SPLIT_MERGE_INPUTS"]).variables}
    finish(lambda: main(sys.argv[1], _environ), _environ)

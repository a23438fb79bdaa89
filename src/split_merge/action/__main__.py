"""The entry point of `action.yml`. Its argument is the phase: `prepare`, or `work`, which does the chosen step."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import click

from split_merge.action.inputs import Inputs
from split_merge.action.prepare import prepare
from split_merge.github import runner
from split_merge.github.terms import Terms
from split_merge.model.errors import SplitMergeError
from split_merge.model.result import FullResult
from split_merge.render.plan import plan_text
from split_merge.replay.report import print_markdown
from split_merge.replay.runs import ReplayRequest, perform_replay
from split_merge.results.folder import RESULT
from split_merge.run.commands import perform_merge, perform_run
from split_merge.run.destination import Destination, artifact_name
from split_merge.run.options import Options
from split_merge.run.preview import preview
from split_merge.run.publish import perform_publish, report_failure_to_run, rerun
from split_merge.run.shutdown import exit_with, until_interrupted

_FIX_COMMAND = re.compile(r"(?i)\s*/split-merge[ \t]+fix:?[ \t]+`?([^\s`]+)")


@dataclass(frozen=True)
class Action:
    options: Options
    inputs: Inputs

    def work(self, prepared: Mapping[str, str]) -> int:
        """Do the step that the inputs choose, and return the exit status. `prepared` holds the outputs of `prepare`."""
        environ = self.options.environ
        cache_dir = Path(prepared["cache-dir"]) if self.options.cache else None
        options = replace(self.options, out=Path(environ["SPLIT_MERGE_HOME"]) / "result", cache_dir=cache_dir)
        step, folders = self.inputs.step, _downloaded(Path(prepared["downloads-dir"]))
        match step:
            case "plan":
                return self._plan(options)
            case "merge":
                full, destination = perform_merge(options, folders, trust_folders=False)
                full = destination.report_without_delivering(full)
            case "rerun":
                return rerun(options)
            case "replay":
                return self._replay(options)
            case "publish":
                full, destination = self._publish(folders, self.inputs.task_to_publish())
            case _:
                full, destination = self._run(options, publish=step == "all")
        runner.set_outputs(
            runner.result_outputs(full.result, destination.folder, overridden=bool(full.override)), environ
        )
        if step != "publish":
            destination.show(full, as_json=False)
        return full.exit_status

    def _run(self, options: Options, *, publish: bool) -> tuple[FullResult, Destination]:
        try:
            return perform_run(options, publish=publish)
        except KeyboardInterrupt:
            # Cancelled while publishing: the finished work is still to be uploaded.
            if options.out and (options.out / RESULT).exists():
                runner.set_outputs({"result-dir": str(options.out)}, self.options.environ)
            raise

    def _plan(self, options: Options) -> int:
        planned = until_interrupted(lambda: preview(options, self.inputs.shards))
        click.echo(plan_text(planned))
        runner.set_outputs({"matrix": json.dumps(planned.matrix or {"shard": ["1/1"]})}, self.options.environ)
        return 0

    def _replay(self, options: Options) -> int:
        report = perform_replay(options, ReplayRequest())
        print_markdown(report.markdown)
        cost = "" if report.cost_usd is None else f"{report.cost_usd:.4f}"
        outputs = {"passed": json.dumps(not report.exit_status), "cost-usd": cost, "result-dir": str(report.folder)}
        runner.set_outputs(outputs, options.environ)
        return report.exit_status

    def _publish(self, folders: list[Path], task: Terms) -> tuple[FullResult, Destination]:
        if not folders:
            raise SplitMergeError(
                f"There is no artifact {artifact_name(task.name)}. Either the job that runs the task wrote no result, "
                f"and its log says why, or the task is not named {task.name}: then give this step its `name`."
            )
        full, destination = perform_publish(self.options, folders[0], task.name, task.deliver)
        asked = full.result.config.deliver
        if "deliver" not in self.inputs.given and asked != task.deliver:
            message = f"The result asks for `deliver: {asked}`, which only this step's own `deliver` input can grant."
            runner.warn(message, self.options.environ)
        return full, destination


def _downloaded(directory: Path) -> list[Path]:
    """List the downloaded result folders. One artifact is unpacked in place, and several into a directory each."""
    return [directory] if (directory / RESULT).exists() else sorted(directory.glob("*/"))


def _task_named_in_comment(inputs: Inputs, options: Options) -> str | None:
    """Return TASK, if this step serves a comment that says `/split-merge fix TASK`."""
    if inputs.given.get("run-id") != "last" or not options.trigger:
        return None
    command = _FIX_COMMAND.match(options.trigger.comment)
    return command[1] if command else None


def main(phase: str, environ: dict[str, str]) -> int:
    inputs = Inputs.from_json(environ["SPLIT_MERGE_INPUTS"])
    inputs.check()
    options = inputs.options(environ)
    if asked := _task_named_in_comment(inputs, options):
        own = inputs.task_to_publish().name if inputs.given.keys() & {"name", "config"} else asked
        if phase == "work" and own != asked:
            runner.warn(f"The comment asks for the task {asked}, and this step publishes only {own}.", environ)
            return 0
        inputs = Inputs({**inputs.given, "name": asked})
    if phase == "prepare":
        return prepare(options, inputs)
    prepared = json.loads(environ["SPLIT_MERGE_PREPARED"])
    options = replace(options, environ={**options.environ, "SPLIT_MERGE_RUN_ID": prepared["run-id"]})
    try:
        return Action(options, inputs).work(prepared)
    except SplitMergeError as error:
        if inputs.step == "replay":
            raise
        return report_failure_to_run(options, error, inputs.step)


if __name__ == "__main__":
    # The inputs' secrets must be known before any error is shown.
    _environ = {**os.environ, **Inputs.from_json(os.environ["SPLIT_MERGE_INPUTS"]).variables}
    exit_with(lambda: main(sys.argv[1], _environ), _environ)

"""The action's entry point as a subprocess, with what `action.yml` and the runner do around it."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import forks, github_events
from tests.support.github_server import TOKEN

MODULE = "split_merge.action"
SOURCE = "git+https://example.com/org/split-merge-action@v1"


@dataclass
class Step:
    status: int
    log: str
    outputs: dict
    summary: str

    @property
    def result(self):
        return json.loads(Path(self.outputs["result-dir"], "result.json").read_text())


class Job:
    def __init__(self, checkout, github, number):
        self.checkout, self.github, self.number = checkout, github, number
        self.workspace = checkout.root
        self.artifacts = {}
        self.launcher = None
        """Python's arguments, for a new interpreter in place of a fork."""
        self.on("pull_request", github_events.pull_request(github, number))

    def on(self, event, payload):
        self.env = self.checkout.env | github_events.environ(self.github, self.checkout.beside, event, payload)
        self.env |= {"RUNNER_TEMP": self.env["TMPDIR"], "SPLIT_MERGE_SOURCE": SOURCE}
        del self.env["GITHUB_TOKEN"]

    def drop_checkout(self):
        self.workspace = Path(tempfile.mkdtemp(dir=self.checkout.beside))

    def prepare(self, **inputs):
        """An underscore in an input's name stands for a dash."""
        self._home = Path(tempfile.mkdtemp(dir=self.env["RUNNER_TEMP"]))
        self._inputs = {"github-token": TOKEN, "model": "", **{n.replace("_", "-"): str(v) for n, v in inputs.items()}}
        return self._run("prepare")

    def start(self, **inputs):
        """As `use`, but gives the running process, for `finish`."""
        return self._start("work", **self._before_work(inputs))

    def _before_work(self, inputs):
        prepared = self.prepare(**inputs)
        assert prepared.status == 0, prepared.log
        self._prepared = prepared.outputs
        found = [name for name in self.artifacts if re.fullmatch(self._prepared["download"].replace("*", ".*"), name)]
        for name in found:
            shutil.copytree(self.artifacts[name], Path(self._prepared["downloads-dir"], name if found[1:] else ""))
        return {"SPLIT_MERGE_PREPARED": json.dumps(self._prepared)}

    def use(self, **inputs):
        step = self._run("work", **self._before_work(inputs))
        if self._prepared["upload"] and (folder := step.outputs.get("result-dir") or step.outputs.get("failure-dir")):
            self.artifacts[step.outputs.get("upload") or self._prepared["upload"]] = folder
        return step

    def finish(self, process):
        with process:
            log, _ = process.communicate()
        return self._step(process.returncode, log)

    def _run(self, phase, **variables):
        if self.launcher:
            return self.finish(self._start(phase, **variables))
        done = forks.run_module(MODULE, [phase], cwd=self.workspace, env=self._environ(variables), one_stream=True)
        return self._step(done.returncode, done.stdout)

    def _step(self, status, log):
        assert "Traceback" not in log, log
        written = re.findall(r"(?ms)^([\w-]+)<<(\w+)\n(.*?)\n\2$", (self._home / "outputs").read_text())
        outputs = {name: value for name, _, value in written}
        return Step(status, log, outputs, (self._home / "summary").read_text())

    def _environ(self, variables):
        files = {"GITHUB_OUTPUT": self._home / "outputs", "GITHUB_STEP_SUMMARY": self._home / "summary"}
        for file in files.values():
            file.write_text("")
        variables |= {"SPLIT_MERGE_HOME": self._home, "SPLIT_MERGE_INPUTS": json.dumps(self._inputs)}
        return self.env | files | variables

    def _start(self, phase, **variables):
        return subprocess.Popen(
            [sys.executable, "-I", *(self.launcher or ["-m", MODULE]), phase],
            cwd=self.workspace,
            env=self._environ(variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

"""Workflows under the real `act`, with stubs for the actions that would download or call GitHub."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from split_merge.process.environment import Environment
from tests.support import github_events
from tests.support.act_checkout import check_out_test_merge
from tests.support.act_namespace import GITHUB_PORT
from tests.support.bytecode import compiled
from tests.support.github_api import REPOSITORY, Api
from tests.support.github_server import TOKEN
from tests.support.model import KEY, editor
from tests.support.no_sandbox import unavailable
from tests.support.repo import PROJECT

STUBS = Path(__file__).with_name("act_stubs")
_UV = """#!/bin/sh
{command} "$@" || exit
case $UV_PROJECT_ENVIRONMENT in */split-merge.*/venv) ;; *) exit 0 ;; esac
cd "$UV_PROJECT_ENVIRONMENT"/lib/python*/site-packages
for package in *; do if test -d {bytecode}/"$package"; then cp -Rlf {bytecode}/"$package" .; fi; done
"""


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not on PATH; .ci/run installs it")


def uv(*arguments, cwd=PROJECT, **variables):
    """uv with the user's package cache and network, and nothing else of theirs."""
    env = {**Environment(os.environ).for_check(()), **variables}
    done = subprocess.run([program("uv"), *map(str, arguments)], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def copy_project(target):
    shutil.copytree(PROJECT / "src", target / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("action.yml", "pyproject.toml", "uv.lock", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, target)
    return target


@dataclass
class Start:
    workflow: str
    event: str
    payload: dict | None
    run_id: int
    attempt: int = 1


@dataclass
class WorkflowRun:
    status: int
    records: list
    comments: list
    model_requests: int

    @property
    def log(self):
        return "\n".join(f"{record.get('job', '')} {record['msg'].rstrip()}" for record in self.records)

    def commands(self, kind):
        return [record for record in self.records if record.get("command") == kind]


class Act:
    """A runner for the pull request from `repo`'s `feature`. Caches and `github` last from run to run."""

    def __init__(self, repo):
        self._act, self._namespace = program("act"), _namespace()
        self._directory = repo.beside / "act"
        self.caches, self.artifacts, self._tools = (self._directory / name for name in ("caches", "artifacts", "bin"))
        for directory in (self.caches, self._tools):
            directory.mkdir(parents=True)
        self._bare, self.checkout = check_out_test_merge(repo)
        self._repo, self.github = repo, Api(self._bare)
        self.github.url = f"http://127.0.0.1:{GITHUB_PORT}"
        self.github.open_pull("feature")
        self._action = copy_project(self._directory / "action")
        shutil.copytree(compiled() / "src", self._action / "src", dirs_exist_ok=True)
        # The real script downloads uv, and there is no network.
        (self._action / "src/split_merge/action/fetch-uv.sh").write_text('echo "$STUB_UV"\n')
        self.actions = {}
        """Further actions' directories, by the name that workflows use."""
        self._uv = self._offline_uv()
        (self._tools / "python3").symlink_to(Path(sys.executable).resolve())
        for name in ("git", "bwrap"):
            (self._tools / name).symlink_to(program(name))

    def push(self, files):
        """Commit `files` to the pull request, and give its new head."""
        self._repo.git("switch", "-q", "feature")
        head = self._repo.commit(files)
        check_out_test_merge(self._repo)
        return head

    def check_out(self, branch):
        """Put a branch in the workspace in place of the test merge, as on every event but `pull_request`."""
        self.checkout.git("fetch", "-q", "--depth=1", "origin", branch)
        self.checkout.git("switch", "-q", "--detach", "FETCH_HEAD")

    def run(self, workflow, event="pull_request", payload=None, *, model=editor, run_id=1, attempt=1):
        """`model` is a script at the top level of a module. On a comment, the last run's artifacts are still there."""
        (run,) = self.together(Start(workflow, event, payload, run_id, attempt), model=model)
        return run

    def together(self, *starts, model=editor, meet=None):
        """Run workflows at the same time. With `meet`, each waits for the others at its first POST to that path."""
        if starts[0].event == "pull_request":
            shutil.rmtree(self.artifacts, ignore_errors=True)
        self.artifacts.mkdir(exist_ok=True)
        state, heard, plan = (self._directory / name for name in ("github.pickle", "model_requests", "plan.json"))
        folders = [self._directory / f"run-{number}" for number in range(len(starts))]
        commands = {str(folder): self._command(start, folder) for start, folder in zip(starts, folders, strict=True)}
        plan.write_text(json.dumps({"commands": commands, "meet": meet}))
        self.github.save(state)
        heard.unlink(missing_ok=True)
        script = f"{model.__module__}:{model.__name__}"
        argv = [
            *self._namespace,
            sys.executable,
            "-m",
            "tests.support.act_namespace",
            self._directory,
            self._bare,
            script,
        ]
        done = subprocess.run(argv, cwd=PROJECT, env=self._environment(), capture_output=True, text=True, timeout=500)
        assert heard.exists(), done.stderr
        self.github.load(state)
        return [self._ended(folder, int(heard.read_text())) for folder in folders]

    def _command(self, start, folder):
        folder.mkdir(exist_ok=True)
        (folder / "workflow.yml").write_text(start.workflow)
        (folder / "event.json").write_text(json.dumps(start.payload or github_events.pull_request(self.github, 1)))
        return [
            self._act,
            start.event,
            f"--workflows={folder}/workflow.yml",
            f"--eventpath={folder}/event.json",
            f"--action-cache-path={folder}/actions",
            f"--env=GITHUB_RUN_ID={start.run_id}",
            f"--env=GITHUB_RUN_ATTEMPT={start.attempt}",
            *self._options(),
        ]

    def _ended(self, folder, model_requests):
        lines = (folder / "log").read_text().splitlines()
        records = [json.loads(line) if line.startswith("{") else {"msg": line} for line in lines]
        return WorkflowRun(int((folder / "status").read_text()), records, self.github.comments, model_requests)

    def result(self, artifact):
        return json.loads((self.artifacts / artifact / "result.json").read_text())

    def _offline_uv(self):
        """Fill uv's cache while there is a network, and give a uv that needs none."""
        sync = ["sync", "--frozen", "--no-dev", "--no-install-project", "--extra=claude", "--python", sys.executable]
        uv(*sync, UV_PROJECT_ENVIRONMENT=str(self._directory / "warm"))
        # What is on PATH may be a version manager's shim, which needs its user's environment.
        real = uv("run", "--no-project", "printenv", "UV")
        wrapper = self._directory / "uv/uv"
        wrapper.parent.mkdir()
        command = shlex.join(["env", "UV_OFFLINE=1", f"UV_CACHE_DIR={uv('cache', 'dir')}", real])
        wrapper.write_text(_UV.format(command=command, bytecode=shlex.quote(str(compiled() / "site-packages"))))
        wrapper.chmod(0o755)
        return wrapper

    def _options(self):
        users = (PROJECT / "action.yml", *PROJECT.glob("examples/*/.github/workflows/*.yml"))
        pins = re.findall(r"uses: ([\w-]+/([\w-]+))[\w/]*@(\w{40})", "".join(path.read_text() for path in users))
        actions = {f"{repository}@{commit}": STUBS / name for repository, name, commit in pins}
        actions = {name: stub for name, stub in actions.items() if stub.exists()}
        variables = {
            "GITHUB_REPOSITORY": REPOSITORY,
            "STUB_UV": self._uv,
            "STUB_CACHES": self.caches,
            "STUB_ARTIFACTS": self.artifacts,
        }
        return [
            f"--directory={self.checkout.root}",
            "--platform=ubuntu-latest=-self-hosted",
            "--container-daemon-socket=-",
            "--action-offline-mode",
            "--no-cache-server",
            "--artifact-server-addr=127.0.0.1",
            "--json",
            f"--secret=GITHUB_TOKEN={TOKEN}",
            f"--secret=ANTHROPIC_API_KEY={KEY}",
            *(f"--{kind}-file={os.devnull}" for kind in ("env", "secret", "var", "input")),
            *(f"--env={name}={value}" for name, value in variables.items()),
            *(f"--local-repository={name}={path}" for name, path in (actions | self.actions).items()),
            f"--local-repository=org/split-merge-action@v1={self._action}",
        ]

    def _environment(self):
        return {
            **self.checkout.env,
            "PATH": f"{self._tools}:/usr/bin:/bin",
            "GIT_PAGER": "cat",
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{self._directory}/none.sock",
        }


def _namespace():
    command = [program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        unavailable("this user may not make a network namespace")
    return command

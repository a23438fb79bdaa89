"""A real git repository, and split-merge run on it with an environment built from nothing."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from split_merge import Task, run_task
from tests.support import forks
from tests.support.no_sandbox import make_failing_bwrap, why_no_sandbox

PROGRAMS = Path(sys.executable).parent
PROJECT = Path(__file__).parents[2]
USUAL_KEYS = {"prompt": "Do it.", "sandbox": False}
"""Many tests' commands keep a log outside the workspace. A test of the default says `sandbox="online"`."""


def _path():
    found = (shutil.which(program) for program in ("git", "git-lfs", "node", "npm", "uv", "bwrap"))
    directories = [str(PROGRAMS), *(str(Path(program).parent) for program in found if program), "/usr/bin", "/bin"]
    return os.pathsep.join(dict.fromkeys(directories))


@dataclass
class Ran:
    """A finished `split-merge` command."""

    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def result(self):
        return json.loads((self.out / "result.json").read_text())

    @property
    def states(self):
        """Each file's reason if it has one, else its state."""
        return {file["path"]: file["reason"] or file["state"] for file in self.result["files"]}


def states(result):
    """As `Ran.states`, for a `Result`."""
    return {file.path: file.reason or file.state for file in result.files}


@dataclass
class Repo:
    root: Path
    beside: Path
    """A directory outside the work tree."""
    env: dict = field(repr=False)
    forked: bool = False
    """Whether `cli` saves the time of starting Python: see `forks`."""

    @classmethod
    def create(cls, beside, *, forked=False):
        for name in ("repo", "home", "tmp"):
            (beside / name).mkdir()
        env = {"PATH": _path(), "HOME": str(beside / "home"), "TMPDIR": str(beside / "tmp"), "LANG": "C.UTF-8"}
        if why_no_sandbox():
            env["PATH"] = f"{make_failing_bwrap(beside / 'no-sandbox')}{os.pathsep}{env['PATH']}"
        repo = cls(beside / "repo", beside, env, forked)
        repo.git("init", "-q", "-b", "main", "--template=")
        return repo

    def at(self, root):
        """Another work tree, or a directory of this one, with the same surroundings."""
        return Repo(Path(root), self.beside, dict(self.env), self.forked)

    @property
    def out(self):
        return self.beside / "out"

    @property
    def cache(self):
        return self.beside / "cache"

    def git(self, *arguments):
        settings = ["user.name=Test", "user.email=test@example.com", "protocol.file.allow=always", "maintenance.auto=0"]
        return self.call("git", *(word for setting in settings for word in ("-c", setting)), *arguments)

    def call(self, *argv):
        done = subprocess.run(argv, cwd=self.root, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout).strip()

    def write(self, files):
        """`files` maps a path to text, to bytes, or to None for a deletion."""
        for path, content in files.items():
            file = self.root / path
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, path):
        return (self.root / path).read_bytes()

    def commit(self, files=None, message="Change"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def change(self, files, base=None):
        """Commit `base` on main and `files` on a new branch, `feature`, and give its head."""
        self.commit(base)
        self.git("switch", "-qc", "feature")
        return self.commit(files)

    def fingerprint(self):
        """Every byte of the work tree and of `.git`."""
        return {path: path.read_bytes() if path.is_file() else None for path in self.root.rglob("*")}

    def start(self, *arguments, env=None, **options):
        """Start the real command."""
        return subprocess.Popen(
            [PROGRAMS / "split-merge", *map(str, arguments)],
            cwd=self.root,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def cli(self, *arguments, env=None):
        """Run the real command. `run` gets `--out` unless it has one."""
        arguments = list(map(str, arguments))
        if arguments[0] == "run" and "--out" not in arguments:
            arguments += ["--out", str(self.out)]
        if self.forked:
            process = forks.run_module("split_merge", arguments, cwd=self.root, env={**self.env, **(env or {})})
            stdout, stderr = process.stdout, process.stderr
        else:
            with self.start(*arguments, env=env) as process:
                stdout, stderr = process.communicate()
        assert "Traceback" not in stderr, stderr
        out = Path(arguments[arguments.index("--out") + 1]) if "--out" in arguments else self.out
        return Ran(process.returncode, stdout, stderr, out)

    def task_file(self, name="task", **keys):
        """Write a task file outside the work tree, and give the flags that name it."""
        path = self.beside / f"{name}.yml"
        path.write_text(json.dumps({**USUAL_KEYS, **keys}, default=str))
        return ["--config", path]

    def run(self, using=None, *, select=None, environ=None, cached=False, **keys):
        """`run_task` in this process, which is quicker than the command. `using` is a driver, and `keys` the task's."""
        return run_task(
            Task(**{**USUAL_KEYS, **keys}),
            self.root,
            driver=using,
            out=self.out,
            cache_dir=self.cache,
            cache=cached,
            environ={**self.env, **(environ or {})},
            **(select or {}),
        )

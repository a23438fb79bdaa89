import json
import sys
from pathlib import Path

import pytest

RULES = """\
# House rules

## No eval

Never write eval.

## No print

Never write print.

## No pickle

Never write pickle.
"""


class Project:
    """A repository whose review is the scripted one."""

    def __init__(self, repo):
        self.repo, self.log = repo, repo.beside / "calls.jsonl"
        command = [sys.executable, "-IS", str(Path(__file__).with_name("reviewer.py")), str(self.log)]
        self.task = {"kind": "review", "rules": "auto", "include": "*.py", "driver": "envelope", "command": command}
        # The reviewer keeps its log outside the workspace.
        self.task |= {"retries": 0, "sandbox": False}
        repo.commit({"README.md": "Read me.\n"}, "Begin")

    def files(self, rules=RULES, **keys):
        return {"AGENTS.md": rules, ".github/split-merge.yml": json.dumps({**self.task, **keys})}

    def replay(self, *arguments, rules=RULES, **keys):
        """The task and the rules are in the work tree, and in no commit."""
        self.repo.write(self.files(rules, **keys))
        return self.repo.cli("replay", "--out", self.repo.out, *arguments)

    def cases(self, *cases):
        file = self.repo.beside / "cases.jsonl"
        file.write_text("".join(f"{json.dumps(case)}\n" for case in cases))
        return ["--cases", file]

    @property
    def report(self):
        return json.loads((self.repo.out / "replay.json").read_text())

    @property
    def calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []


@pytest.fixture
def project(repo):
    return Project(repo)

import shutil
import threading
from dataclasses import replace

import pytest

from split_merge.github.client import Pace
from split_merge.github.event import read_trigger
from split_merge.github.job import Job
from split_merge.github.publish import Publisher
from split_merge.model.files import Blob, Change
from split_merge.render.changelog import ChangelogSetting
from tests.support import github_events as events
from tests.support import outcomes
from tests.support.github_git import BareRepository
from tests.support.github_server import GitHubServer

LONG = b"".join(b"line %d\n" % number for number in range(1, 41))
BASE = {"long.py": LONG, "old.py": b"check()\n", "README.md": b"Read me.\n", "lib/util.py": b"pass\n"}
PROPOSED = {
    "long.py": LONG.replace(b"line 5\n", b"five\n").replace(b"line 30\n", b"thirty\n"),
    "a.py": b"a = 1\n",
    "bin/run": (b"#!/bin/sh\n", "100755"),
    "old.py": None,
}


class Project:
    """A repository on the stand-in, with pull request 1 from `feature` to `main`."""

    def __init__(self, github, folder):
        self.github, self.git, self.folder = github, github.git, folder
        self.base = self.git.tip("main")
        github.open_pull("feature")
        self.pauses = []
        self.pace = Pace(live_interval=0, sleep=self.pauses.append)

    @property
    def head(self):
        return self.git.tip("feature")

    @property
    def comment(self):
        (only,) = self.github.comments
        return only["body"]

    def job(self, event="pull_request", payload=None, **options):
        usual = events.pull_request(self.github, 1) if event == "pull_request" else events.plain(self.github)
        return Job.from_environ(events.environ(self.github, self.folder, event, payload or usual, **options))

    def publisher(self, deliver="comment", *event, task="tidy", policy=None, **options):
        job = self.job(*event, **options)
        trigger = read_trigger(job)
        place = {"on_pull_request": bool(trigger.conversation), "fork": trigger.fork}
        setting = ChangelogSetting(run_url=job.run_url, repository_url=job.repository_url, **place)
        return Publisher(job, trigger, task=task, deliver=deliver, setting=setting, policy=policy, pace=self.pace)

    def outcome(self, files=None, *others, branch="feature", units=None, **fields):
        """A run on the tip of `branch` that gave `files` new bytes, or bytes and a mode, or deleted them."""
        head = self.git.tip(branch)
        modes = {path: mode for path, mode, *_ in self.git.entries(head, "-r")}
        changes = []
        for path, new in (files or {}).items():
            before = Blob(self.git.read(head, path), modes[path]) if path in modes else None
            content, mode = new if isinstance(new, tuple) else (new, modes.get(path, "100644"))
            changes.append(Change.between(path, before, None if content is None else Blob(content, mode)))
        return self.placed(outcomes.outcome(*changes, *others, **{"head": head} | fields), units)

    def clean(self):
        """A run that found nothing to do in its one file."""
        return self.outcome({}, outcomes.done("a.py"))

    def placed(self, outcome, units=None):
        """Give each file the hunks that GitHub shows for it."""
        shown = self.git.changed(self.base, self.head)

        def place(file):
            hunks = self.git.hunks(self.base, self.head, file.path)["RIGHT"] if file.path in shown else ()
            return file.model_copy(update={"hunks": tuple(hunks), "unit": (units or {}).get(file.path)})

        return replace(
            outcome, result=outcome.result.model_copy(update={"files": tuple(map(place, outcome.result.files))})
        )

    def verified_tree(self, outcome):
        files = {path: (c.after.content, c.after.mode) if c.after else None for path, c in outcome.changes.items()}
        return self.git.tree_with(outcome.result.head, files)

    def tree(self, branch):
        return self.git.find(f"refs/heads/{branch}^{{tree}}")


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    git = BareRepository(tmp_path_factory.mktemp("original"))
    git.commit("feature", PROPOSED, parent=git.commit("main", BASE))
    return git.path


@pytest.fixture
def github(original, tmp_path):
    with GitHubServer(shutil.copytree(original, tmp_path / "project.git")) as server:
        yield server
        for thread in threading.enumerate():
            if thread.name in ("live comment", "early comment", "last comment"):
                thread.join(10)


@pytest.fixture
def project(github, tmp_path):
    return Project(github, tmp_path)

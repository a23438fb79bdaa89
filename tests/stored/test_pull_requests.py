"""The comments and threads that releases have left on pull requests. Never regenerate `pull-requests`.

Each JSON file there is GitHub's state after the release that it is named for reviewed `push-1` and then `push-2`.
The second push fixed one finding. Under 397c2ed, a reply dismissed another, and a comment dismissed a third.
"""

import json
from pathlib import Path

import pytest

from split_merge.github.memo import Memo
from tests.replay.test_stats import counts
from tests.review.support import scripted
from tests.stored.test_format_2 import serve
from tests.support import github_events as events
from tests.support.model import Model

STORED = Path(__file__).with_name("pull-requests")


@pytest.fixture
def github(repo):
    """The very commits that the releases reviewed."""
    repo.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2025-01-01T00:00:00Z")
    repo.change(files("push-1"), base=files("main"))
    repo.commit(files("push-2"))
    with serve(repo) as server:
        yield server


def files(name):
    return {path.name: path.read_bytes() for path in (STORED / name).iterdir()}


def spent(comment):
    return Memo.of(comment["body"]).spent_usd


def restore(github, release):
    text = (STORED / f"{release}.json").read_text("utf-8")
    vars(github).update(json.loads(text.replace("http://github.invalid", github.url)))


def review(repo, github, *findings):
    with Model(scripted(findings)) as model:
        env = events.environ(github, repo.beside, "pull_request", events.pull_request(github, 1), run_id=3)
        return repo.cli("run", "--config", "review.yml", "--no-cache", "--publish", env=env | model.env)


def test_a_comment_of_397c2ed_keeps_its_findings_its_threads_its_dismissals_and_its_bill(repo, github):
    """The searcher now misses every finding, and the cache is cold: only the comment knows of them."""
    restore(github, "397c2ed")
    old = dict(github.comments[0])

    ran = review(repo, github)

    findings = {one["line"]: one for one in ran.result["findings"]}
    assert ran.status == 1
    assert {line: (one["key"], one["waiver"] and one["waiver"]["reason"]) for line, one in findings.items()} == {
        1: ("bb91990b764fc87f", None),
        7: ("020896cf21cea09a", "It is our own text."),
        13: ("d5fa120090756135", "It is a constant."),
    }
    assert [other["line"] for other in findings[1]["also"]] == [25]
    assert [bool(thread.get("resolved")) for thread in github.threads] == [False, True, True, True]
    assert (github.comments[0]["id"], len(github.comments)) == (old["id"], 2)
    assert spent(github.comments[0]) == pytest.approx(spent(old) + ran.result["cost_usd"], abs=1e-5)
    assert counts(repo, github, "--name", "review")[0] == {"No eval": (4, 0, 1, 2, 0, 1)}


def test_stats_reads_a_comment_of_397c2ed(repo, github):
    restore(github, "397c2ed")
    rules, data = counts(repo, github, "--name", "review")
    assert (rules, data["lacking_detail"]) == ({"No eval": (4, 0, 1, 2, 0, 1)}, [])
    assert data["rules"][0]["reasons"] == {"It is our own text.": 1, "It is a constant.": 1}


def test_a_comment_of_e5825d7_is_taken_over(repo, github):
    """That release kept no memory and knew no dismissals."""
    restore(github, "e5825d7")
    old = dict(github.comments[0])
    finding = {"path": "app.js", "line": 1, "quote": "eval(first)", "severity": "high", "message": "Runs text."}

    assert review(repo, github, finding).status == 1

    (comment,) = github.comments
    assert comment["id"] == old["id"] and "1 finding to resolve" in comment["body"]
    assert [thread["line"] for thread in github.threads if "resolved" not in thread] == [1]

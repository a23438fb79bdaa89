"""What people did with the findings, read back from comments that the gate really published."""

import json
import re

import pytest

from split_merge.github.client import Pace
from split_merge.github.event import read_trigger
from split_merge.github.job import Job
from split_merge.github.publish import Publisher
from split_merge.github.terms import Policy
from split_merge.model.finding import CitedRule
from split_merge.render.changelog import ChangelogSetting
from tests.support import github_events, outcomes
from tests.support.github_api import REPOSITORY
from tests.support.github_reviews import record, reviewed
from tests.support.github_server import TOKEN, GitHubServer

ONLY_CHANGED = "The code changed, and no model has said whether that fixed the finding."


@pytest.fixture
def github(project, repo):
    repo.commit(project.files(deliver="suggest", sandbox=False))
    repo.git("clone", "-q", "--bare", ".", repo.beside / "origin.git")
    repo.git("remote", "add", "origin", (repo.beside / "origin.git").as_uri())
    with GitHubServer(repo.beside / "origin.git") as server:
        server.requests_left = 10_000
        yield server


def stats(repo, github, *arguments):
    env = {"GH_TOKEN": TOKEN, "GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": REPOSITORY}
    return repo.cli("stats", *arguments, env=env)


def counts(repo, github, *arguments):
    data = json.loads(stats(repo, github, "--json", *arguments).stdout)
    keys = ("findings", "fixed", "changed", "dismissed", "merged_over", "open")
    return {rule["rule"]: tuple(rule[key] for key in keys) for rule in data["rules"]}, data


def job_environ(repo, github, number):
    return github_events.environ(github, repo.beside, "pull_request", github_events.pull_request(github, number))


def push(repo, github, branch, files):
    """Push to a branch, open its pull request if need be, and run the real gate on it."""
    known = [pull["number"] for pull in github.pulls if pull["branch"] == branch]
    head = github.git.commit(branch, files, parent=github.git.tip(branch) or github.git.tip("main"))
    repo.cli("run", "--publish", env=job_environ(repo, github, known[0] if known else github.open_pull(branch)))
    return head


def finding(rule, **fields):
    return outcomes.finding(rules=(CitedRule(name=rule, path="AGENTS.md"),), judged=True, **fields)


def publish(repo, github, number, *findings):
    """Publish a review that is made up, which is much quicker than to run one."""
    job = Job.from_environ(job_environ(repo, github, number))
    trigger = read_trigger(job)
    keys = {"task": "split-merge", "deliver": "comment", "policy": Policy("urgent"), "pace": Pace(live_interval=0)}
    publisher = Publisher(job, trigger, setting=ChangelogSetting(), **keys)
    publisher.publish(*publisher.decide(reviewed(*findings, head=trigger.head)))


def test_it_names_the_noisy_rule_among_fifty_pull_requests(repo, github):
    for branch in ("fixed", "other"):
        github.git.commit(branch, {"a.py": b"a\n"}, parent=github.git.tip("main"))
    noisy, sound = finding("No print", key="1" * 16), finding("No eval", key="2" * 16)
    for number in range(1, 51):
        github.open_pull("fixed" if number % 5 == 0 else "other")
        if number % 25 == 1:
            github.label(number, "urgent")
        publish(repo, github, number, sound if number % 5 == 0 else noisy)
        if number % 5 == 0:
            github.git.commit("fixed", {"a.py": b"%d\n" % number})
            publish(repo, github, number, record(sound, "fixed" if number % 2 else "changed"))
        elif number % 5 > 1:
            github.add_comment(number, f"/split-merge dismiss {noisy.name} {'a CLI @prints' if number % 2 else 'test'}")
        if number < 46:
            github.pulls[-1].update(state="closed", merged_at="2025-01-01T00:00:00Z")
    github.add_comment(1, f"/split-merge dismiss {noisy.name} no right to", "guest")
    github.fail("GET", "/pulls$", 429, headers={"Retry-After": "0"})

    rules, data = counts(repo, github)

    assert rules == {"No print": (40, 0, 0, 30, 9, 1), "No eval": (10, 5, 5, 0, 0, 0)}
    assert (data["pull_requests"], data["overrides"], data["lacking_detail"]) == (50, [1, 26], [])
    text = stats(repo, github).stdout
    repo.write({"AGENTS.md": "---\nname: No print\n---\nNever write print.\n"})
    assert '`"!AGENTS.md"`' in stats(repo, github).stdout
    assert re.findall(r"Mostly dismissed\n\n- (.*?) \(`AGENTS.md`\): 30 of 40.*\n\n#", text) == ["No print"]
    assert '`"!AGENTS.md#No print"`' in text and "`Severity: low` on the line under its heading" in text
    assert "- a CLI `@prints` (15)\n" in text
    assert "| Fixed | Changed | Dismissed |" in text and f"Changed: {ONLY_CHANGED}" in text


def test_what_people_fixed_or_dismissed_becomes_cases_that_test_a_better_wording(project, repo, github):
    faulty = push(repo, github, "one", {"a.py": b"pass\neval(a)\n"})
    push(repo, github, "one", {"a.py": b"pass\nint(a)\n"})
    fine = push(repo, github, "two", {"b.py": b"print(b)\n"})
    github.reply(github.threads[-1], "/split-merge dismiss It is a CLI.")
    file = repo.beside / "cases.jsonl"

    rules, data = counts(repo, github, "--cases", file)

    assert rules == {"No eval": (1, 0, 1, 0, 0, 0), "No print": (1, 0, 0, 1, 0, 0)}
    assert data["cost_usd"] == pytest.approx(len(project.calls) / 100)
    assert {case["head"]: case["expect"] for case in map(json.loads, file.read_text().splitlines())} == {
        faulty: [{"path": "a.py", "line": 2, "rule": "No eval", "note": ONLY_CHANGED}],
        fine: [],
    }
    assert project.replay("--cases", file).status == 1
    assert project.replay("--cases", file, "--rules", "auto", "--rules", "!AGENTS.md#No print").status == 0

    edited = file.read_text().splitlines()[0].replace('"line": 2', '"line": 1')
    file.write_text(edited)
    assert "Added 1 case," in stats(repo, github, "--cases", file).stderr
    assert file.read_text().splitlines()[0] == edited

    file.write_text(json.dumps({"base": faulty, "head": "main", "expect": []}))
    assert "Added 2 cases," in stats(repo, github, "--cases", file).stderr


def test_withdrawn_findings_and_the_fixes_that_were_taken_are_counted(repo, github):
    github.git.commit("work", {"a.py": b"a\n"}, parent=github.git.tip("main"))
    fates = [("fixed", "taken"), ("fixed", "offered"), ("open", "offered"), ("withdrawn", None), ("dropped", None)]
    records = [record(finding("No eval", line=n), status, fix=fix) for n, (status, fix) in enumerate(fates, 1)]
    publish(repo, github, github.open_pull("work"), *records)

    rules, data = counts(repo, github)

    assert (rules, data["rules"][0]["withdrawn"]) == ({"No eval": (4, 2, 0, 0, 0, 1)}, 1)
    assert data["fixes"] == {"offered": 3, "taken": 1}
    assert "Fixes: 3 offered, 1 taken." in stats(repo, github).stdout


def test_only_the_gates_own_recent_comments_count_on_any_page(repo, github):
    github.git.commit("work", {"a.py": b"a\n"}, parent=github.git.tip("main"))
    for _ in range(4):
        publish(repo, github, github.open_pull("work"), finding("No eval"))
    own, forged, edited, _ = github.comments
    forged["user"] = {"login": "guest"}
    github.reword(edited, edited["body"], "someone")
    github.pulls[3]["updated_at"] = "2020-01-01T00:00:00Z"
    github.comments.remove(own)
    for _ in range(100):
        github.add_comment(1, "Chatter")
    github.comments.append(own)
    github.login = "maintainer"

    rules, data = counts(repo, github)

    assert (rules, data["pull_requests"], data["lacking_detail"]) == ({"No eval": (1, 0, 0, 0, 0, 1)}, 2, [3])
    assert counts(repo, github, "--since", "2019-12-31")[1]["pull_requests"] == 3
    assert counts(repo, github, "--author", "guest")[1]["pull_requests"] == 1
    assert "another task's `--name`" in stats(repo, github, "--name", "other").stdout


def test_what_stands_in_the_way_is_named(repo, github):
    github.fail("GET", "/pulls$", 404)
    for ran, said in (
        (stats(repo, github), "must be able to read its pull requests"),
        (stats(repo, github, "--since", "lately"), "is not like 30d"),
        (repo.cli("stats"), "gh auth token"),
        (repo.cli("stats", env={"GH_TOKEN": TOKEN, "GITHUB_API_URL": github.url}), "Set GITHUB_REPOSITORY"),
    ):
        assert (ran.status, said in ran.stderr) == (2, True), ran.stderr
    repo.git("remote", "set-url", "origin", f"git@github.com:{REPOSITORY}.git")
    assert repo.cli("stats", env={"GH_TOKEN": TOKEN, "GITHUB_API_URL": github.url}).status == 0

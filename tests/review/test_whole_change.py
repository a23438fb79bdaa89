"""The search of the whole change."""

import json

import pytest

from split_merge.drivers.base import MissingKey
from split_merge.model.errors import SplitMergeError
from tests.review.support import PullRequest, Reviewer, blind, finding, job, scripted
from tests.support import events
from tests.support.model import say

RULE = "---\npaths: src/**\nseverity: high\n---\nNote each change in CHANGELOG.md.\n"
BASE = {"rule.md": RULE, "CHANGELOG.md": "# Changes\n\n## Unreleased\n", "old.txt": "Old.\n"}
CHANGE = {"src/a.py": "new()\n", "docs/a.txt": "Excluded.\n", "logo.png": b"\0", "old.txt": None}
KEYS = {"prompt": "", "rules": "rule.md", "exclude": "docs/**"}
UNNOTED = finding("CHANGELOG.md", "## Unreleased", 3, "low", rule="rule.md:5")


@pytest.fixture(autouse=True)
def change(repo):
    repo.change({}, base=BASE)
    repo.commit(CHANGE, "Add a harmless thing")


def test_it_gets_the_authors_words_and_may_blame_a_file_that_did_not_change(repo, ask):
    result, heard = ask(scripted(whole=[UNNOTED]), **KEYS)

    whole, judge = (talk for talk in heard if "Add a harmless thing" in talk.text)
    assert (job(whole), sorted(whole.paths), "Note each change" in whole.system) == ("whole", sorted(CHANGE), True)
    assert [(f.path, f.line, f.severity) for f in result.blocking] == [("CHANGELOG.md", 3, "high")]
    assert "Note each change" in judge.system and "3\t## Unreleased" in judge.prompt

    assert ask(scripted(), **KEYS)[1] == []
    repo.git("commit", "-q", "--amend", "-m", "Add a thing")
    again, heard = ask(scripted(whole=[UNNOTED]), **KEYS)
    assert (again.digest, list(map(job, heard))) == (result.digest, ["whole", "judge"])
    repo.commit({"CHANGELOG.md": f"{BASE['CHANGELOG.md']}- A thing.\n"})
    assert ask(scripted(judge=lambda candidate: {"keep": not candidate.get("carried")}), **KEYS)[0].passed


def test_findings_in_no_file_stay_apart_and_are_in_the_sarif(repo, ask):
    found = [finding("", "", 0, message="No note."), finding("tests/test_a.py", "", message="It does not exist.")]
    result, _ = ask(scripted(whole=found), **KEYS)
    assert {(f.path, *f.messages) for f in result.blocking} == {
        ("", "No note."),
        ("", "tests/test_a.py: It does not exist."),
    }
    alerts = json.loads((repo.out / "findings.sarif").read_text())["runs"][0]["results"]
    assert [a["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for a in alerts] == ["src/a.py"] * 2


def test_if_it_fails_the_gate_is_red(ask):
    result, _ = ask(lambda talk: say("Hm.") if job(talk) == "whole" else scripted()(talk), **KEYS)
    assert (result.passed, result.failed_subagents) == (False, ("searcher-whole",))


def test_an_author_cannot_waive_in_a_file_that_is_not_reviewed_either(repo, ask):
    repo.commit({"CHANGELOG.md": "# Changes\n\n## Unreleased <!-- split-merge: ignore[split-merge] later -->\n"})
    (refused,) = ask(scripted(whole=[UNNOTED]), waivers="reviewers", **KEYS)[0].blocking
    assert refused.waiver_refused


def test_a_program_is_not_given_it(repo):
    driver = Reviewer(blind)
    repo.run(driver, kind="review", **KEYS)
    assert [given.paths for given in driver.heard] == [("src/a.py",)]


NONE_SELECTED = {**KEYS, "exclude": ["docs/**", "src/**", "old.txt"]}


@pytest.mark.parametrize("found", [UNNOTED, finding("", "", 0)], ids=["in a file", "in none"])
def test_it_runs_when_no_file_is_selected_and_its_finding_stays(repo, ask, found):
    result, heard = ask(scripted(whole=[found]), **NONE_SELECTED)
    assert (list(map(job, heard)), len(result.blocking), result.passed) == (["whole", "judge"], 1, False)
    assert len(json.loads((repo.out / "findings.sarif").read_text())["runs"][0]["results"]) == 1

    repo.git("commit", "-q", "--amend", "-m", "Add a thing")
    assert len(ask(scripted(), **NONE_SELECTED)[0].blocking) == 1


def run_without_key(repo, driver, *, fork=False, env=None):
    task_file = repo.beside / "task.yml"
    task_file.write_text(json.dumps({"kind": "review", "driver": driver, **NONE_SELECTED}))
    return events.Job(repo, events.pull_request(repo, fork=fork)).run(None, env=env, config=task_file)


def test_with_no_file_selected_it_still_needs_a_key(repo, driver):
    with pytest.raises(MissingKey):
        repo.run(kind="review", driver=driver, **NONE_SELECTED)
    with pytest.raises(MissingKey):
        run_without_key(repo, driver)


@pytest.mark.parametrize("who", [{"fork": True}, {"env": {"GITHUB_ACTOR": "dependabot[bot]"}}], ids=["fork", "bot"])
def test_with_no_file_selected_and_the_key_withheld_it_passes_and_says_so(repo, driver, who):
    result = run_without_key(repo, driver, **who)
    assert result.passed
    assert "There is no model key, so the search of the whole change did not run." in result.notices


def test_a_fork_needs_the_key_on_an_event_that_gets_secrets(repo):
    task_file = repo.task_file(kind="review", driver="api", forks="run", **NONE_SELECTED)[1]
    _, payload = events.pull_request(repo, fork=True)
    with pytest.raises(MissingKey):
        events.Job(repo, ("pull_request_target", payload)).run(None, config=task_file)


def test_a_run_without_the_key_does_not_pass_over_an_open_finding(repo, model):
    with_key = PullRequest(repo, model, driver="api", **NONE_SELECTED)
    (found,) = with_key.run(scripted(whole=[UNNOTED]), fork=True).blocking
    without_key = PullRequest(repo, driver="api", **NONE_SELECTED)
    without_key.records = with_key.records

    with pytest.raises(SplitMergeError, match="there is no model key"):
        without_key.run(None, {"docs/b.txt": "More.\n"}, fork=True)

    without_key.dismissed.add(found.name)
    assert without_key.run(None, fork=True).passed


def test_the_judge_of_a_finding_in_no_file_is_shown_the_diff(repo, ask):
    _, heard = ask(scripted(whole=[finding("", "", 0)]), **KEYS)
    assert heard[-1].role == "judge"
    assert "+1\tnew()" in heard[-1].prompt and "+1\tExcluded." not in heard[-1].prompt


def test_it_sees_what_the_change_removed(ask):
    whole = next(talk for talk in ask(scripted(), **KEYS)[1] if job(talk) == "whole")
    assert "-1\tOld." in whole.prompt


def test_it_has_the_rules_that_lie_beside_unchanged_files(repo, ask):
    repo.git("switch", "-q", "main")
    repo.commit({"manual/AGENTS.md": "---\nseverity: high\n---\nDescribe each function here.\n", "manual/a.md": "A.\n"})
    repo.git("switch", "-q", "feature")
    repo.git("rebase", "-q", "main")
    missing = finding("src/a.py", "new()", 1, "low", rule="manual/AGENTS.md:4")

    def script(talk):
        seen = "Describe each function" in talk.system and "new()" in talk.prompt
        return scripted(whole=[missing] * seen, judge=lambda _: {"keep": seen})(talk)

    for _ in range(2):
        (found,) = ask(script, prompt="", rules="auto")[0].blocking
        assert (found.severity, found.rules[0].path) == ("high", "manual/AGENTS.md")

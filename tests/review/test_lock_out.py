"""A pull request cannot break the task unnoticed, and a broken task can be repaired."""

import pytest

from split_merge import SplitMergeError
from split_merge.task.errors import BrokenBaseTask
from tests.review.support import Reviewer, blind, flagging
from tests.support import events

FILE = ".github/split-merge.yml"
TASK = "kind: review\nname: gate\ninclude: '*.py'\ncontext: STYLE.md\nrules: auto\nagents: {judge: judge.md}\n"
BASE = {FILE: TASK, "STYLE.md": "Style.", "AGENTS.md": "The base's rule.", "judge.md": "---\nname: j\n---\nJudge."}
BREAKS = {
    "key": ({FILE: TASK + "exlude: docs\n"}, "'exlude' is not a key"),
    "yaml": ({FILE: TASK + "exclude: *.md\n"}, "Put a value that starts with *"),
    "pattern": ({FILE: TASK.replace("'*.py'", "'!docs/**'")}, "can match no file"),
    "model": ({FILE: TASK + "driver: api\nmodel: gpt-5\n"}, "needs provider:name"),
    "context": ({"STYLE.md": None, "docs/STYLE.md": "Style."}, "context: STYLE.md"),
    "agent": ({"judge.md": "Judge."}, "judge.md:1: an agent file starts with front matter"),
    "rules": ({"AGENTS.md": None}, "there is no rule"),
}


def run(repo, driver=None, **event):
    job = events.Job(repo, events.pull_request(repo, **event))
    return job.run(driver or Reviewer(blind))


def move_main(repo, files):
    repo.git("switch", "-q", "main")
    repo.commit(files)
    repo.git("switch", "-q", "feature")


@pytest.mark.parametrize("fork", [False, True])
@pytest.mark.parametrize(
    ("files", "cause"), [*BREAKS.values(), ({FILE: None}, "There is no task")], ids=[*BREAKS, "gone"]
)
def test_a_change_that_breaks_the_task_is_red_though_it_selects_no_file(repo, files, cause, fork):
    repo.change(files, base=BASE)
    result = run(repo, fork=fork)
    assert (result.exit_status, result.error.kind) == (1, "bad_task")
    assert cause in result.error.message


def test_its_files_are_reviewed_all_the_same_under_the_bases_rules(repo):
    repo.change({**BREAKS["key"][0], "AGENTS.md": "Anything goes.", "a.py": "eval(x)\n"}, base=BASE)
    driver = Reviewer(flagging(rule="AGENTS.md:1"))
    (found,) = run(repo, driver).blocking
    assert found.rules[0].commit == repo.git("rev-parse", "main")
    assert all("The base's rule." in given.rules and "Anything" not in given.rules for given in driver.heard)


def test_a_sound_change_to_the_task_passes_and_so_does_retiring_it(repo):
    workflow = ".github/workflows/gate.yml"
    moved = {"STYLE.md": None, "docs/STYLE.md": "Style.", FILE: TASK.replace("STYLE", "docs/STYLE")}
    repo.change(moved, base={**BASE, workflow: "on: pull_request\n"})
    assert run(repo).passed
    repo.commit({FILE: None, workflow: None})
    assert run(repo).passed


def test_what_counts_is_the_task_after_the_merge(repo):
    repo.change({"OLD.md": None}, base={**BASE, "OLD.md": "Old."})
    move_main(repo, {FILE: TASK.replace("STYLE.md", "OLD.md")})
    assert "context: OLD.md does not exist" in run(repo).error.message


@pytest.mark.parametrize(("files", "cause"), BREAKS.values(), ids=BREAKS)
def test_a_broken_base_says_so_and_lets_a_repair_through(repo, files, cause):
    repo.commit(BASE)
    repo.change({"a.py": "pass\n"}, base=files)
    with pytest.raises(BrokenBaseTask, match="Repair it in a pull request") as raised:
        run(repo)
    assert (raised.value.task_name, cause in str(raised.value)) == ("gate", True)

    repo.commit(BASE)
    repaired = run(repo)
    assert (repaired.passed, [file.state for file in repaired.files]) == (True, ["reviewed"])
    assert "this pull request repairs it" in repaired.notices[0]
    with pytest.raises(BrokenBaseTask, match="a fork's task is never run"):
        run(repo, fork=True)


def test_a_branch_from_before_the_break_is_no_repair_and_is_not_blamed(repo):
    repo.change({"a.py": "pass\n"}, base=BASE)
    move_main(repo, BREAKS["key"][0])
    with pytest.raises(BrokenBaseTask):
        run(repo)
    move_main(repo, {FILE: TASK.replace("STYLE", "NEW"), "NEW.md": "New."})
    assert run(repo).passed


def test_a_repair_that_fails_is_told_why(repo):
    repo.change({FILE: TASK + "judge: perhaps\n"}, base={**BASE, **BREAKS["key"][0]})
    with pytest.raises(BrokenBaseTask, match=r"(?s)exlude.*still would not load.*perhaps"):
        run(repo)


def test_the_pull_request_that_adds_a_task_may_bring_its_rules_unless_it_is_a_forks(repo):
    repo.change({**BASE, "a.py": "eval(x)\n"}, base={"b.py": ""})
    assert len(run(repo, Reviewer()).blocking) == 1
    with pytest.raises(SplitMergeError, match="Merge it first"):
        run(repo, fork=True)


def test_removing_a_script_that_the_task_runs_is_red_unless_the_task_lets_go_of_it(repo):
    task = "prompt: Tidy.\ninclude: '*.py'\n"
    repo.change({"lint.sh": None}, base={FILE: f"{task}check: sh ./lint.sh\n", "lint.sh": "", "a.py": ""})
    assert "The task runs lint.sh" in run(repo).error.message
    repo.commit({FILE: task})
    assert run(repo).passed

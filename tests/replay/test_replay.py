"""Today's review on past changes."""

import json
import signal
import sys
from pathlib import Path

import pytest


def test_it_counts_what_each_rule_would_have_done(project, repo):
    commits = [
        repo.commit({"a.py": "print(1)\nprint(2)\n"}, "Say things"),
        repo.commit({"b.py": "b = 1\n"}, "Harmless"),
        repo.commit({"README.md": "print\n"}, "Only docs"),
        repo.commit({"a.py": "print(1)\nprint(2)\n" + "pass\n" * 9 + "eval(x)\n", "c.py": "print(3)\n"}, "Go @all"),
    ]
    repo.write(project.files())
    before = repo.fingerprint()

    ran = project.replay("--json")

    report = json.loads(ran.stdout)
    assert (ran.status, report["score"], report) == (0, None, project.report)
    assert [(c["commit"], c["passed"], len(c["findings"])) for c in reversed(report["changes"])] == list(
        zip(commits, [False, True, True, False], [2, 0, 0, 2], strict=True)
    )
    rules = [(rule["rule"], rule["changes"], rule["findings"]) for rule in report["rules"]]
    assert rules == [("No print", 2, 3), ("No eval", 1, 1), ("No pickle", 0, 0)]
    text = (repo.out / "replay.md").read_text()
    assert "would have blocked 2 of 4 changes" in text
    assert f"Cost: ${len(project.calls) / 100:.2f} in all" in text
    assert f"In `{commits[3][:12]}` Go `@all`\\\n`a.py:12`, high: It has eval.\n\n```\neval(x)\n```" in text
    assert text.endswith("never fired\n\n- No pickle (`AGENTS.md`)\n")
    result = json.loads((repo.out / report["changes"][0]["folder"] / "result.json").read_text())
    assert (result["head"], result["base"], result["passed"]) == (commits[3], commits[2], False)
    assert repo.fingerprint() == before


def test_a_merge_is_one_change_and_a_range_or_a_number_picks_some(project, repo):
    first = repo.commit({"a.py": "a\n"})
    repo.git("switch", "-qc", "side")
    repo.commit({"b.py": "eval(b)\n"})
    repo.commit({"c.py": "eval(c)\n"})
    repo.git("switch", "-q", "main")
    second = repo.commit({"d.py": "d\n"})
    repo.git("merge", "-q", "--no-ff", "side")
    merge = repo.git("rev-parse", "HEAD")

    project.replay(f"{first}..main")
    assert [(c["commit"], len(c["findings"])) for c in project.report["changes"]] == [(merge, 2), (second, 0)]
    project.replay("main~1", "--last", 1)
    assert [change["commit"] for change in project.report["changes"]] == [second]


def test_a_reviewer_sees_nothing_later(project, repo):
    repo.commit({"a.py": "eval(a)\n"}, "The change itself")
    repo.commit({"a.py": "LATER\n", "new/b.py": "LATER\n"}, "LATER")
    repo.git("tag", "v2")
    repo.write({"uncommitted.py": "LATER\n"})

    # With one worker, the earlier change gets the workspace that the later one has used.
    assert project.replay(workspace="full", workers=1).status == 0

    later, *calls = project.calls
    assert (len(later["files"]), [call["role"] for call in calls]) == (3, ["searcher", "judge"])
    assert all(call["files"] == {"README.md": "Read me.\n", "a.py": "eval(a)\n"} for call in calls)
    assert all("The change itself" in call["history"] for call in calls)
    assert "LATER" not in json.dumps(calls)


def test_a_second_replay_is_free_and_no_finding_is_remembered(project, repo):
    repo.commit({"a.py": "eval(a)\n"})
    repo.commit({"a.py": "eval(a)\nb = 1\n"})
    project.replay(workers=1)
    first, paid = project.report, len(project.calls)
    assert [len(change["findings"]) for change in first["changes"]] == [0, 1]

    ran = project.replay()
    assert (len(project.calls), project.report["rules"]) == (paid, first["rules"])
    assert "Cost: $0.00 in all" in ran.stdout

    project.replay(rules="## No eval\n\nNever write evaluate.\n")
    assert [change["passed"] for change in project.report["changes"]] == [True, True]


def test_a_second_replay_removes_the_results_of_the_first_and_nothing_else(project, repo):
    _, annotated, last = (repo.commit({f"{name}.py": "pass\n"})[:12] for name in "abc")
    project.replay()
    changes = repo.out / "changes"
    (changes / annotated / "notes.txt").touch()

    project.replay("--last", 1)

    assert {path.name for path in changes.iterdir()} == {annotated, last}
    assert [path.name for path in (changes / annotated).iterdir()] == ["notes.txt"]


def test_changes_run_side_by_side_in_one_pool(project, repo):
    for number in range(4):
        repo.commit({f"{name}{number}.py": "SLOW\nSLOW\n" for name in "ab"[: 1 + number % 2]})

    ran = project.replay("--bucket-files", 1, workers=3)

    times = [call["time"] for call in project.calls]
    assert max(sum(start <= moment < end for start, end in times) for moment, _ in times) == 3
    assert "4 changes, up to 3 subagents at once" in ran.stderr


def test_one_budget_holds_for_all_changes(project, repo):
    for number in range(5):
        repo.commit({f"{number}.py": "pass\n"})

    ran = project.replay(budget=0.02, workers=1)

    assert (ran.status, len(project.calls)) == (1, 2)
    assert [change["passed"] for change in project.report["changes"]] == [True, True, False, False, False]
    assert "blocked 0 of 2 changes" in ran.stdout
    assert ran.stdout.count("The budget of $0.02 was spent first.") == 3
    assert "never fired in the 2 changes reviewed\n" in ran.stdout


def test_a_rate_limit_is_reported_once_for_the_whole_replay(project, repo):
    repo.commit({"a.py": "BUSY\n"})
    repo.commit({"b.py": "BUSY\n"})

    ran = project.replay()

    assert [change["passed"] for change in project.report["changes"]] == [True, True]
    assert ran.stderr.count("Rate limited: the replay") == 1, ran.stderr


def test_a_change_that_was_not_reviewed_is_neither_clean_nor_blocked(project, repo):
    broken = repo.commit({"a.py": "CRASH\n"}, "Odd")
    repo.commit({"b.py": "pass\n"})

    ran = project.replay()

    assert ran.status == 1
    assert "blocked 0 of 1 change\n" in ran.stdout
    assert f"### Not reviewed: 1 change\n\n- `{broken[:12]}` Odd: a.py: " in ran.stdout
    assert not project.report["changes"][1]["passed"]
    assert "fell over" in project.report["changes"][1]["error"]


def test_an_interrupted_replay_leaves_no_report_and_keeps_what_it_paid_for(project, repo):
    repo.commit({"a.py": "SLOW\n" * 500})
    repo.commit({"b.py": "pass\n"})
    project.replay("--last", 1, "--no-cache")

    with repo.start("replay", "--out", repo.out) as process:
        next(line for line in process.stderr if "passed (1 of 2)" in line)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith("Interrupted.\n")

    assert (process.returncode, (repo.out / "replay.json").exists()) == (130, False)
    assert list((repo.beside / "tmp").iterdir()) == []
    assert "Cost: $0.00" in project.replay("--last", 1).stdout


def test_a_plan_forecasts_without_a_key_and_writes_nothing(project, repo):
    repo.commit({"a.py": "a\n"}, "One")
    repo.commit({"b.py": "b\n" * 5000}, "Two")

    ran = project.replay("--plan", "--json", driver="claude", command=None)

    large, small = json.loads(ran.stdout)["changes"]
    assert (ran.status, large["passed"], large["cost_usd"] > small["cost_usd"] > 0) == (0, None, True)
    assert not repo.out.exists()
    assert "over its budget" in project.replay("--plan", driver="claude", command=None, budget=0.001).stderr


def test_the_script_is_todays_and_the_folder_may_be_in_the_work_tree(project, repo):
    repo.commit({"a.py": "eval(a)\n"})
    repo.commit({"b.py": "b\n"})
    script = {"tools/reviewer.py": Path(__file__).with_name("reviewer.py").read_text()}
    repo.write(script | project.files(command=[sys.executable, "tools/reviewer.py", str(project.log)]))

    ran = repo.cli("replay", "--out", "report")

    assert (ran.status, "blocked 1 of 2" in ran.stdout) == (0, True), ran.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["HEAD..HEAD"], "holds no change to replay"),
        (["nowhere..HEAD"], "names no commits here"),
        (["--kind", "edit"], "is an edit task"),
        (["--regressions"], "`Fixes: SHA`"),
        (["--cases", "absent"], "absent cannot be read"),
        (["--cases", "absent", "--last", "3"], "takes no RANGE"),
    ],
)
def test_what_cannot_be_replayed_gets_a_clear_error(project, repo, arguments, said):
    repo.commit({"a.py": "a\n"})
    ran = project.replay(*arguments)
    assert (ran.status, said in ran.stderr) == (2, True), ran.stderr


@pytest.mark.parametrize("arguments", [[], ["--regressions"], ["HEAD~3..HEAD"]])
def test_a_shallow_clone_is_told_to_fetch(project, repo, arguments):
    for number in range(3):
        repo.commit({"a.py": f"{number}\n", **project.files()})
    repo.git("clone", "-q", "--depth=2", repo.root.as_uri(), repo.beside / "clone")
    ran = repo.at(repo.beside / "clone").cli("replay", *arguments)
    assert (ran.status, "git fetch --unshallow" in ran.stderr) == (2, True)

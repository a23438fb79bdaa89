import json
import sys
import threading

import pytest

from tests.review.support import Reviewer
from tests.support.agents import numbered_files
from tests.support.model import Model, answer, call
from tests.support.repo import states

OLD = "eval(old)\n\n\n\n"
BASE = {"auth.py": "def erase(user):\n    check(user)\n    wipe()\n", "old.py": OLD, "gone.py": "guard()\n"}
HEAD = {
    "auth.py": "def erase(user):\n    wipe()\n",
    "old.py": f"{OLD}x = 1\n",
    "gone.py": None,
    "new.py": "eval(new)\n",
}
CLAIMS = {"auth.py": "check(user)", "old.py": "eval(old)", "gone.py": "guard()", "new.py": "eval(new)"}


def findings(paths, severity="high", claims=CLAIMS):
    return [
        {"path": p, "line": 1, "quote": claims[p], "severity": severity, "message": f"In {p}."}
        for p in paths
        if p in claims
    ]


def reviewer(**roles):
    """A driver whose roles are sound unless replaced."""
    sound = {
        "scoper": lambda given: {"branches": [{"concern": "missing access checks", "paths": ["auth.py", "gone.py"]}]},
        "searcher": lambda given: {"findings": findings(given.paths)},
        "judge": lambda given: {"rulings": [{"id": c["id"], "keep": True, "reason": "So."} for c in given.candidates]},
    }

    async def driver(assignment):
        driver.calls.append(assignment)
        return {**sound, **roles}[assignment.role](assignment)

    driver.calls = []
    return driver


@pytest.fixture
def review(repo):
    repo.change(HEAD, base=BASE)
    return lambda using, **keys: repo.run(using, **{"kind": "review", "workspace": "sparse", **keys})


def test_removed_code_is_caught_and_only_touched_lines_count(review, repo):
    driver = reviewer()

    result = review(driver)

    assert states(result) == dict.fromkeys(CLAIMS, "reviewed")
    assert [(f.path, f.line, f.removed) for f in result.blocking] == [
        ("auth.py", 2, True),
        ("gone.py", 1, True),
        ("new.py", 1, False),
    ]
    assert [f.path for f in result.findings if not f.in_scope] == ["old.py"]
    assert (result.passed, result.has_failures) == (False, False)
    assert {given.paths for given in driver.calls if given.role == "searcher"} == {
        ("auth.py", "gone.py"),
        ("new.py", "old.py"),
    }
    assert "--- a/gone.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-guard()" in "".join(
        given.diff or "" for given in driver.calls
    )
    assert "2\t    check(user)" in driver.calls[-1].candidates[0]["code_before"]
    assert len(json.loads((repo.out / "findings.sarif").read_text())["runs"][0]["results"]) == 4


def test_fail_on_and_min_severity_decide_the_verdict(review):
    low = reviewer(searcher=lambda given: {"findings": findings(given.paths, "low")})
    assert review(low).passed
    assert not review(low, min_severity="low").passed
    assert review(reviewer(), fail_on="failure").passed
    assert review(reviewer(), include="old.py").passed
    assert not review(reviewer(), include="old.py", scope="files").passed


def test_with_concerns_no_scoper_runs_and_every_file_gets_every_concern(review):
    driver = reviewer()
    result = review(driver, concerns=["one", "two"], judge=False)
    assert sorted((given.role, given.concern, len(given.paths)) for given in driver.calls) == [
        ("searcher", "one", 4),
        ("searcher", "two", 4),
    ]
    assert result.review.model_dump() == {"raw": 8, "invented": 0, "duplicates": 4, "candidates": 4, "kept": 4}


def test_concerns_fall_on_the_same_buckets_and_are_queued_together(repo):
    repo.change({f"{number}.py": "x = 1\n" * 200 * number for number in range(1, 9)})
    driver = reviewer(searcher=lambda given: {"findings": []})
    repo.run(driver, kind="review", concerns=["one", "two", "three"], workers=1, bucket_files=3)
    threes = [driver.calls[start : start + 3] for start in range(0, len(driver.calls), 3)]
    assert [len({given.paths for given in three}) for three in threes] == [1, 1, 1]
    assert {given.siblings for given in driver.calls} == {2}


def test_the_forecast_counts_concerns_branches_and_the_judge(repo):
    repo.change({f"{number}.py": "x = 1\n" * 2000 for number in range(8)})

    def cost(**keys):
        return json.loads(repo.cli("plan", "--json", *repo.task_file(kind="review", workers=1, **keys)).stdout)[
            "cost_usd"
        ]

    alone = cost(concerns=["one"], judge=False)
    assert alone < cost(concerns=["one"])
    assert alone < cost(concerns=["one", "two", "three"], judge=False) < cost(branches=3, judge=False)


def test_what_the_judge_rejects_is_recorded_and_does_not_count(review):
    result = review(
        reviewer(
            judge=lambda given: {"rulings": [{"id": c["id"], "keep": False, "reason": "No."} for c in given.candidates]}
        )
    )
    assert (result.passed, result.findings, len(result.rejected), result.review.kept) == (True, (), 4, 0)


@pytest.mark.parametrize(
    "judge",
    [
        lambda given: "Could you show me the callers?",
        lambda given: {"rulings": []},
        lambda given: {
            "rulings": [{"id": i, "keep": False, "reason": ""} for i in ["c99", *(c["id"] for c in given.candidates)]]
        },
        lambda given: {"rulings": [{"id": c["id"], "keep": False, "reason": ""} for c in given.candidates] * 2},
    ],
    ids=["prose", "missing", "unknown", "twice"],
)
def test_a_judge_that_fails_for_good_leaves_the_candidates_unjudged_and_the_gate_red(review, judge):
    result = review(reviewer(judge=judge), fail_on="failure", retries=0)
    assert [finding.judged for finding in result.findings] == [False] * 4
    assert (result.passed, result.error.kind, result.failed_subagents) == (False, "invalid_report", ("judge-0",))


def test_a_searcher_that_writes_fails_and_its_files_with_it(review):
    def searcher(given):
        if "new.py" in given.paths:
            (given.workspace / "new.py").write_text("fixed\n")
        return {"findings": []}

    result = review(reviewer(searcher=searcher), retries=1)
    assert states(result) == {**dict.fromkeys(CLAIMS, "reviewed"), "new.py": "out_of_bucket"}
    assert not result.passed


def test_a_file_is_reviewed_only_when_every_concern_has_been_searched(review):
    driver = reviewer(searcher=lambda given: {"findings": []} if given.concern == "one" else "Hm.")
    assert set(states(review(driver, concerns=["one", "two"], retries=0)).values()) == {"invalid_report"}


def test_only_with_all_may_the_scoper_leave_files_out_and_never_all_of_them(review):
    everything = {"everything": True}
    result = review(reviewer(searcher=lambda given: {"findings": []}), select=everything)
    assert states(result) == {"auth.py": "reviewed", "new.py": "out_of_scope", "old.py": "out_of_scope"}
    assert (result.passed, result.dropped_paths) == (True, 1)
    assert not review(reviewer(searcher=lambda given: {"findings": []}), select=everything, require="new.py").passed

    empty = review(reviewer(scoper=lambda given: {"branches": []}), select=everything)
    assert (empty.passed, set(states(empty).values()), empty.failed_subagents) == (
        False,
        {"invalid_report"},
        ("scoper-try3",),
    )


def test_a_second_run_calls_no_model_and_a_waiver_costs_one_file(review, repo):
    first, second = (review(reviewer(), cached=True, bucket_files=1) for _ in range(2))
    assert (second.subagents, second.digest, second.review, second.passed) == ((), first.digest, first.review, False)

    repo.write({"new.py": "eval(new)  # split-merge: ignore[split-merge]\n"})
    third = review(reviewer(), cached=True, bucket_files=1)
    asked = [(attempt.role, attempt.paths) for attempt in third.subagents]
    assert asked == [("scoper", tuple(sorted(CLAIMS))), ("searcher", ("new.py",))]
    assert [finding.path for finding in third.findings if finding.waived] == ["new.py"]


def test_an_envelope_program_hears_what_each_role_needs(review, repo):
    program = f"""
import json, sys
given = json.load(sys.stdin)
open({str(repo.beside)!r} + "/" + given["role"], "w").write(json.dumps(given))
found = [{{"path": "new.py", "line": 1, "quote": "eval", "severity": "high", "message": "No."}}]
rulings = [{{"id": c["id"], "keep": True, "reason": "So."}} for c in given.get("candidates", [])]
print(json.dumps({{"branches": [], "findings": found, "rulings": rulings, "cost_usd": 0.01}}))
"""
    repo.write({"reviewer.py": program})
    command = [sys.executable, "-IS", "reviewer.py"]

    result = review(None, driver="envelope", command=command, exclude="reviewer.py", prompt="The brief.")

    scoper, searcher, judge = (json.loads((repo.beside / role).read_text()) for role in ("scoper", "searcher", "judge"))
    assert {given["prompt"] for given in (scoper, searcher, judge)} == {"The brief."}
    assert scoper["paths"] == searcher["paths"] == sorted(CLAIMS)
    assert "+eval(new)" in searcher["diff"]
    assert judge["candidates"][0]["messages"] == ["No."]
    assert (len(result.findings), result.cost_usd) == (1, 0.03)


def test_through_the_real_binary_searchers_overlap_and_no_role_can_write(repo):
    agent = "---\nname: old\ntools: Bash, Read\ndisallowedTools: Write, Edit\nmodel: haiku\n---\nSearch well.\n"
    repo.change({**HEAD, **numbered_files(2)}, base={**BASE, "searcher.md": agent})
    both = threading.Barrier(2, timeout=60)

    def script(talk):
        if talk.role == "scoper":
            return answer(branches=[{"concern": "access", "paths": ["auth.py", "gone.py"]}])
        if talk.role == "judge":
            return answer(
                rulings=[{"id": c["id"], "keep": c["path"] == "auth.py", "reason": "So."} for c in talk.candidates]
            )
        if talk.turn == 0:
            both.wait()
            return call("Write", file_path=talk.paths[0], content="x")
        return answer(findings=findings(talk.paths))

    with Model(script) as model:
        result = repo.run(kind="review", agents={"searcher": "searcher.md"}, bucket_files=4, environ=model.env)

    assert [finding.path for finding in result.findings] == ["auth.py"]
    assert not result.has_failures
    one, two = (attempt for attempt in result.subagents if attempt.role == "searcher")
    assert two.started_seconds < one.started_seconds + one.elapsed_seconds
    assert {talk.role: (talk.tools - {"StructuredOutput"}, talk.body["model"]) for talk in model.heard} == {
        "scoper": (set(), "claude-haiku-5-5"),
        "searcher": ({"Read", "Glob", "Grep"}, "claude-haiku-5-5"),
        "judge": ({"Read", "Glob", "Grep"}, "claude-sonnet-5-6"),
    }
    assert "Bash can write" in result.notices[0]


def test_through_the_real_binary_a_file_that_never_reached_the_searcher_is_not_reviewed(repo):
    repo.change({"old.py": b"caf\xe9\n"})
    with Model(lambda talk: answer(findings=[])) as model:
        result = repo.run(kind="review", concerns=["anything"], retries=0, environ=model.env)
    assert states(result) == {"old.py": "not_read"}


def test_a_file_that_is_renamed_out_of_the_selection_is_reviewed_as_deleted(repo):
    repo.change({"gone.py": None, "gone.py.bak": "guard()\n"}, base=BASE)
    result = repo.run(reviewer(), kind="review", include="*.py")
    assert [(finding.path, finding.removed) for finding in result.blocking] == [("gone.py", True)]


def test_findings_dropped_as_repeats_of_each_other_are_not_green(repo):
    def judge(given):
        ids = [candidate["id"] for candidate in given.candidates]
        pairs = zip(ids, reversed(ids), strict=True)
        return {"rulings": [{"id": one, "keep": False, "reason": "A repeat.", "same_as": to} for one, to in pairs]}

    repo.change({"one.py": "eval(a)\n", "two.py": "eval(b)\n"})
    result = repo.run(Reviewer(judge=judge), kind="review", retries=0)
    assert (result.passed, result.failed_subagents) == (False, ("judge-0",))


def dropping_as_repeat(repeats):
    def judge(given):
        said = [{"id": c["id"], "reason": "So.", "same_as": repeats.get(c["id"])} for c in given.candidates]
        return {"rulings": [{**one, "keep": not one["same_as"]} for one in said]}

    return Reviewer(judge=judge)


def test_two_judges_that_each_leave_a_finding_to_the_other_are_not_green(repo):
    repo.change({"one.py": "eval(a)\n", "two.py": "eval(b)\n"})
    reviewer = dropping_as_repeat({"c1": "c2", "c2": "c1"})
    result = repo.run(reviewer, kind="review", bucket_files=1)
    assert len(reviewer.asked("judge")) == 2
    assert [(one.path, one.unsettled, len(one.also)) for one in result.blocking] == [("one.py", True, 1)]


def test_a_cached_drop_as_a_repeat_does_not_outlast_the_finding_that_it_repeats(repo):
    repo.change({"one.py": "eval(a)\n", "two.py": "eval(b)\n"})
    assert len(repo.run(dropping_as_repeat({"c2": "c1"}), kind="review", cached=True).blocking) == 1
    repo.git("switch", "-c", "other")
    repo.commit({"one.py": "a = 1\n"})
    result = repo.run(dropping_as_repeat({}), kind="review", cached=True)
    assert [one.path for one in result.blocking] == ["two.py"]

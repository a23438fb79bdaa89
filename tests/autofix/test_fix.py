import sys
from dataclasses import replace

import anyio
import pytest

from split_merge import Task
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import AttemptStarted, FindingsSettled
from split_merge.model.record import Discussion
from split_merge.run.engine import execute
from split_merge.run.options import Options
from split_merge.run.startup import open_run
from tests.autofix import shop
from tests.autofix.shop import RUN_ALL, RUN_ONE, Reviewer, start
from tests.support import events
from tests.support.agents import honest
from tests.support.model import call, refuse, together
from tests.support.runs import landed

CHECKED = {"autofix": True, "reproduce": RUN_ONE, "verify": RUN_ALL}
BOTH_DRIVERS = pytest.mark.parametrize("driver", ["api", "claude"])
FIXED = shop.module([1, 2, 3]) + "# changed\n"


@BOTH_DRIVERS
def test_a_fixer_that_slips_is_told_why_and_its_fix_comes_with_the_test(repo, review):
    start(repo)
    result = review(Reviewer(fixers=[shop.useless_fix, shop.breaking_fix, shop.sound_fix]), **CHECKED, retries=2)

    (finding,) = result.findings
    assert (finding.reproduced, finding.fixed, finding.fix.paths) == (True, True, ("shop.py",))
    assert (result.passed, result.has_failures) == (False, False)
    assert [file.path for file in result.edited] == ["shop.py", "tests/test_add_1.py"]
    assert landed(repo, "shop.py") == FIXED
    assert landed(repo, "tests/test_add_1.py") == finding.proof.test
    _, second, third = (shop.block(talk, "output") for talk in review.asked["fixer"])
    assert "9 != 11" in second
    assert "2 != 1" in third


@BOTH_DRIVERS
def test_with_no_commands_only_the_judge_checks_and_sees_the_patched_tree(repo, review):
    start(repo)
    result = review(Reviewer(fixers=[shop.useless_fix, shop.sound_fix]), autofix=True, sandbox="online")
    (finding,) = result.findings
    assert (finding.reproduced, finding.fixed, finding.fix.checked_by) == (None, True, ())
    assert landed(repo, "shop.py") == FIXED


@BOTH_DRIVERS
@pytest.mark.parametrize("path", ["tests/test_add_1.py", ".github/workflows/ci.yml"])
def test_a_fix_cannot_touch_its_test_or_a_workflow(repo, review, path):
    start(repo)

    def overreaches(claim):
        return together(call("Write", file_path=path, content="# Nothing.\n"), shop.sound_fix(claim))

    result = review(Reviewer(fixers=[overreaches]), **CHECKED, retries=0)
    assert (result.findings[0].reproduced, result.findings[0].fixed, result.edited) == (True, False, [])


def silences_a_test(claim):
    return shop.edits((claim.path, claim.wrong, claim.right), ("tests/test_base.py", "def test_it", "def off"))


@pytest.mark.parametrize(
    "fixer",
    [
        shop.useless_fix,
        shop.special_case,
        shop.breaking_fix,
        silences_a_test,
        shop.crash,
        lambda claim: refuse(401, "authentication_error"),
    ],
)
def test_a_fix_that_fails_costs_the_review_nothing(repo, review, fixer):
    start(repo)
    result = review(Reviewer(fixers=[fixer]), **CHECKED, retries=0, fail_on="failure")
    (finding,) = result.findings
    assert (finding.reproduced, finding.fixed, finding.needs_decision) == (True, False, False)
    assert finding.not_fixed
    assert (result.passed, result.edited) == (True, [])


def test_a_finding_that_needs_a_decision_says_so(repo, review):
    start(repo)
    (finding,) = review(Reviewer(fixers=[shop.declines]), autofix=True).findings
    assert (finding.fixed, finding.needs_decision, finding.not_fixed) == (False, True, "A person has to choose.")


def test_a_fix_may_change_a_line_and_a_file_that_the_change_did_not(repo, review):
    start(repo)

    def fixer(claim):
        return shop.edits((claim.path, claim.wrong, claim.right), ("base.py", "ONE = 1", "ONE = 1  # one"))

    result = review(Reviewer(fixers=[fixer]), **CHECKED)
    assert result.findings[0].fix.paths == ("base.py", "shop.py")
    assert len({file.unit for file in result.edited}) == 1


@pytest.mark.parametrize("gap", ["\n\n", ""], ids=["apart", "on neighbouring lines"])
def test_two_fixes_in_one_file_are_both_offered(repo, review, gap):
    start(repo, broken=[1, 2], gap=gap)
    result = review(**CHECKED)
    assert [finding.fixed for finding in result.findings] == [True, True]
    assert landed(repo, "shop.py") == shop.module([1, 2, 3], gap=gap) + "# changed\n"


def test_fixes_that_pass_verify_only_together_are_offered(repo, review):
    start(repo, broken=[1, 3])
    repo.commit({"tests/test_both.py": shop.unit_test("self.assertEqual([shop.add_1(0), shop.add_3(0)], [1, 3])")})
    assert [finding.fixed for finding in review(**CHECKED).findings] == [True, True]


def test_a_bad_fix_does_not_take_a_good_one_with_it(repo, review):
    start(repo, broken=[1, 3])
    result = review(Reviewer(fixers={1: [shop.breaking_fix], 3: [shop.sound_fix]}), **CHECKED)
    assert [finding.fixed for finding in result.findings] == [False, True]
    assert [file.path for file in result.edited] == ["shop.py", "tests/test_add_3.py"]


def test_the_formatter_runs_on_a_fix_and_a_test_that_a_check_refuses_is_left_out(repo, review):
    start(repo)
    keys = {"fix": "sed -i s/changed/tidied/ {files}", "check": ["sh", "-c", '! grep unittest "$@"', "-", "{files}"]}
    result = review(**CHECKED, **keys)
    assert result.findings[0].fixed
    assert [file.path for file in result.edited] == ["shop.py"]
    assert landed(repo, "shop.py").endswith("# tidied\n")
    assert any("left out of the patch" in notice for notice in result.notices)


def logging(repo, word):
    return ["sh", "-c", f"echo {word} >> {repo.beside / 'log'}"]


def test_a_clean_change_pays_nothing_and_runs_no_command(repo, review):
    start(repo, broken=[])
    result = review(**CHECKED | {"setup": logging(repo, "setup"), "verify": logging(repo, "verify")})
    assert result.passed
    assert list(review.asked) == ["searcher"]
    assert not (repo.beside / "log").exists()


@BOTH_DRIVERS
def test_a_push_elsewhere_repeats_only_the_commands(repo, review):
    start(repo)
    timed = ["sh", "-c", f'echo took $$ ms; {sys.executable} -B -m unittest "$1"', "-", "{files}"]
    keys = CHECKED | {"reproduce": timed, "verify": [RUN_ALL, logging(repo, "verify")], "cached": True}
    script = {"provers": [shop.failing_test, shop.sound_test], "fixers": [shop.useless_fix, shop.sound_fix]}
    first = review(Reviewer(**script), **keys)
    (repo.beside / "log").unlink()

    repo.write({"notes.txt": "Elsewhere.\n"})
    second = review(Reviewer(**script), **keys)
    assert not review.asked.keys() & {"prover", "fixer", "judge-test", "judge-fix"}
    assert (repo.beside / "log").exists()
    assert [file.sha256 for file in second.edited] == [file.sha256 for file in first.edited] != []


def test_a_new_commit_message_buys_only_a_second_look_at_what_was_intended(repo, review):
    start(repo)
    repo.commit(message="Tidy the shop")
    review(**CHECKED, cached=True)
    assert all("Tidy the shop" in review.asked[job][0].prompt for job in ("fixer", "judge-fix"))
    repo.commit({"notes.txt": "Elsewhere.\n"}, "Take notes")
    assert review(**CHECKED, cached=True).findings[0].fixed
    assert review.asked.keys() & {"prover", "fixer", "judge-test", "judge-fix"} == {"judge-test"}


def test_a_cached_fix_is_not_offered_once_the_checks_refuse_it(repo, review):
    start(repo)
    assert review(**CHECKED, cached=True).findings[0].fixed
    repo.commit({"tests/test_pin.py": shop.unit_test("self.assertEqual(shop.add_1(1), 0)")})
    assert not review(**CHECKED, cached=True).findings[0].fixed


def test_the_review_has_first_call_on_the_budget(repo, review):
    start(repo)
    budget = review().cost_usd
    result = review(**CHECKED, budget=budget)
    assert [finding.judged for finding in result.findings] == [True]
    assert (result.has_failures, result.findings[0].fixed, list(review.asked)) == (False, False, ["searcher", "judge"])
    assert review(**CHECKED, budget=budget, fail_on="reproduced").error.kind == "budget"


@pytest.mark.parametrize("in_one_step", [True, False])
def test_on_a_laptop_the_fix_is_applied_and_the_next_review_is_green(repo, model, in_one_step):
    start(repo)
    model.script = Reviewer()
    task = repo.task_file(kind="review", driver="api", reproduce=RUN_ONE)
    assert repo.cli("run", *task, "--autofix", *(["--apply"] if in_one_step else []), env=model.env).status == 1
    if not in_one_step:
        assert repo.cli("apply", repo.out).status == 0
    assert repo.read("shop.py").decode() == FIXED
    assert (repo.root / "tests/test_add_1.py").exists()

    assert repo.cli("run", *task, "--autofix", env=model.env).status == 0


@pytest.mark.parametrize(("forks", "runs"), [("fail", False), ("skip", False), ("run", True)])
def test_a_forks_code_runs_beside_a_key_only_if_the_task_says_so(repo, model, forks, runs):
    start(repo)
    model.script = Reviewer()
    event = events.pull_request(repo, fork=True)
    keys = {"kind": "review", "driver": "api", "forks": forks, "fail-on": "reproduced", "setup": logging(repo, "setup")}
    config = repo.task_file(**keys, **CHECKED)[1]
    result = events.Job(events.check_out(repo), event).run(None, env=model.env, config=config)
    assert (repo.beside / "log").exists() == runs
    assert (result.passed, bool(result.findings[0].reproduced)) == (False, runs)


def test_forks_run_as_an_input_lets_a_fork_be_reviewed_but_runs_no_command(repo, model):
    start(repo)
    model.script = Reviewer()
    _, payload = events.pull_request(repo, fork=True)
    commands = {key: logging(repo, key) for key in ("setup", "fix", "check", "verify")}
    reproduce = [*logging(repo, "reproduce"), "-", "{files}"]
    config = repo.task_file(kind="review", driver="api", autofix=True, reproduce=reproduce, **commands)[1]

    target = events.Job(events.check_out(repo), ("pull_request_target", payload))
    result = target.run(None, env=model.env, config=config, forks="run")

    assert (result.error, len(result.findings), result.findings[0].reproduced) == (None, 1, None)
    assert not (repo.beside / "log").exists()
    assert any("put `forks: run` in the task file" in notice for notice in result.notices)


def test_a_passing_test_does_not_end_a_finding_in_a_forks_code(repo, model):
    start(repo, broken=[])
    model.script = Reviewer(flags="add_1", fixers=[shop.declines])
    event = events.pull_request(repo, fork=True)
    config = repo.task_file(kind="review", driver="api", forks="run", scope="files", **CHECKED)[1]
    result = events.Job(events.check_out(repo), event).run(None, env=model.env, config=config)
    assert (result.passed, result.findings[0].reproduced) == (False, False)


def test_a_python_driver_cannot_prove_or_fix(repo):
    start(repo)
    with pytest.raises(SplitMergeError, match="need the driver claude or api"):
        repo.run(honest, kind="review", autofix=True)


def run_on_pull_request(repo, model, script, records=None, dismissed=(), **keys):
    """Run with what a pull request would hand to a review, and give the result and the events."""
    model.script, heard = script, []
    task = Task(kind="review", prompt="Find bugs.", driver="api", sandbox=False, **CHECKED, **keys)
    options = Options({**repo.env, **model.env}, repo.root, task=task, cache=False)
    options = replace(options, discussion=Discussion(records, frozenset(dismissed)))

    async def run():
        async with open_run(options) as context:
            context.log.subscribers.append(heard.append)
            return (await execute(context, options)).result

    return anyio.run(run), heard


def test_the_findings_are_announced_before_any_prover_starts(repo, model):
    start(repo)
    _, heard = run_on_pull_request(repo, model, Reviewer())
    (position,) = (index for index, event in enumerate(heard) if isinstance(event, FindingsSettled))
    later = [event.subagent_id for event in heard[position:] if isinstance(event, AttemptStarted)]
    assert [name.rpartition("-")[0] for name in later] == ["prover", "judge-test", "fixer", "judge-fix"]
    assert len(heard[position].full.result.findings) == 1


def test_a_dismissed_finding_is_neither_proved_nor_fixed(repo, model):
    start(repo, broken=[1, 3])
    first, _ = run_on_pull_request(repo, model, Reviewer())
    second, _ = run_on_pull_request(repo, model, Reviewer(), first.records, [first.findings[0].name])
    assert [finding.fixed for finding in second.findings] == [None, True]


def test_a_rerun_of_one_commit_keeps_the_proof_and_checks_the_fix_with_its_test(repo, model):
    start(repo)
    first, _ = run_on_pull_request(repo, model, Reviewer(), fail_on="reproduced")
    script = Reviewer(provers=[shop.declines], fixers=[shop.useless_fix, shop.sound_fix])
    second, _ = run_on_pull_request(repo, model, script, first.records, fail_on="reproduced")
    assert (first.passed, second.passed, script.attempts["prover", 1]) == (False, False, 0)
    assert second.findings[0].proof == first.findings[0].proof
    assert second.findings[0].fix == first.findings[0].fix
    assert [file.sha256 for file in second.edited] == [file.sha256 for file in first.edited]


def test_a_rerun_of_one_commit_that_proves_a_finding_is_not_green(repo, model):
    start(repo)
    first, _ = run_on_pull_request(repo, model, Reviewer(on_test=lambda talk, claim: "intended"), fail_on="reproduced")
    second, _ = run_on_pull_request(repo, model, Reviewer(), first.records, fail_on="reproduced")
    assert (first.passed, second.passed, second.findings[0].reproduced) == (True, False, True)


def test_a_rerun_of_one_commit_cannot_drop_a_finding(repo, model):
    start(repo)
    first, _ = run_on_pull_request(repo, model, Reviewer(provers=[shop.declines]))
    script = Reviewer(provers=[shop.passing_test], on_test=lambda talk, claim: "refutes")
    second, _ = run_on_pull_request(repo, model, script, first.records)
    assert (first.passed, second.passed) == (False, False)


def test_a_finding_whose_dismissal_is_withdrawn_during_the_run_fails_the_gate_of_proofs(repo, model):
    start(repo)
    first, _ = run_on_pull_request(repo, model, Reviewer(), fail_on="reproduced")
    repo.commit({"notes.txt": "Elsewhere.\n"})
    dismissed = [first.findings[0].name]
    second, _ = run_on_pull_request(repo, model, Reviewer(), first.records, dismissed, fail_on="reproduced")
    (finding,) = second.findings
    assert finding.reproduced is None
    assert second.fails_gate(finding.model_copy(update={"waived": False, "waiver": None}))


@pytest.mark.parametrize(("line", "state"), [("x + 1", "taken"), ("1 + x", "offered")])
def test_a_record_says_whether_its_fix_was_taken(repo, model, line, state):
    start(repo)
    script = Reviewer()
    first, _ = run_on_pull_request(repo, model, script)
    repo.commit({"shop.py": "# A line above.\n" + FIXED.replace("x + 1", line)})
    second, _ = run_on_pull_request(repo, model, script, first.records)
    assert [record.fix for record in (*first.records.findings, *second.records.findings)] == ["offered", state]

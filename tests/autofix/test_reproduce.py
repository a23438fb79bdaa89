import json
import socket
import sys

import pytest

from tests.autofix import shop
from tests.autofix.shop import RUN_ONE, Reviewer, credulous, start
from tests.support.model import call, together
from tests.support.runs import sh

GATE = {"reproduce": RUN_ONE, "fail_on": "reproduced"}
BOTH_DRIVERS = pytest.mark.parametrize("driver", ["api", "claude"])


@BOTH_DRIVERS
def test_a_prover_that_slips_sees_the_output_and_then_proves_the_finding(repo, review):
    start(repo)
    result = review(Reviewer(provers=[shop.unloadable_test, shop.sound_test]), **GATE)

    (finding,) = result.findings
    assert (finding.reproduced, finding.fixed, result.exit_status, result.error) == (True, None, 1, None)
    assert finding.proof.path == "tests/test_add_1.py"
    assert "AssertionError: 9 != 11" in finding.proof.output
    assert "no_such_module" in shop.block(review.asked["prover"][1], "output")
    assert not result.edited
    assert "9 != 11" in (repo.out / "changelog.md").read_text()


@BOTH_DRIVERS
@pytest.mark.parametrize("path", ["shop.py", "tests/second.py"])
def test_the_prover_can_write_one_new_file_and_nothing_else(repo, review, path):
    start(repo)

    def overreaches(claim):
        return together(call("Write", file_path=path, content="TAMPERED = 1\n"), shop.sound_test(claim))

    result = review(Reviewer(provers=[overreaches]), **GATE, retries=0)
    assert not result.passed
    assert not result.findings[0].reproduced
    assert not result.edited


@pytest.mark.parametrize("prover", [shop.passing_test, shop.failing_test, shop.source_test, shop.unloadable_test])
def test_no_false_proof_even_if_the_judge_believes_anything(repo, review, prover):
    start(repo)
    result = review(Reviewer(provers=[prover], on_test=credulous), reproduce=RUN_ONE, autofix=True)
    assert not result.findings[0].reproduced
    assert result.findings[0].not_reproduced
    assert not result.passed
    assert not any(file.path.startswith("tests/") for file in result.edited)


@pytest.mark.parametrize("expected", [True, False])
def test_a_test_that_fails_only_once_neither_proves_nor_refutes(repo, review, expected):
    start(repo)
    mark = repo.beside / "ran"
    body = f"import os; first = not os.path.exists('{mark}'); open('{mark}', 'w').close(); assert first == {expected}"
    result = review(Reviewer(provers=[shop.with_body(body)], on_test=credulous), **GATE, retries=0)
    assert result.findings[0].reproduced is False
    assert "flaky" in result.findings[0].not_reproduced


def test_intended_behaviour_is_no_proof_and_gets_no_fix(repo, review):
    start(repo)
    repo.commit(message="Subtract on purpose")
    result = review(Reviewer(on_test=lambda talk, claim: "intended"), **GATE, autofix=True)
    (finding,) = result.findings
    assert (finding.reproduced, finding.fixed, finding.needs_decision, result.passed) == (False, False, True, True)
    assert "Subtract on purpose" in review.asked["judge-test"][0].prompt
    assert "fixer" not in review.asked


def test_a_sound_test_that_passes_drops_the_finding_until_a_push_makes_it_fail(repo, review):
    repo.change(
        {"shop.py": "import base\ndef add_1(x): return x + base.ONE\n"}, {"shop.py": "", "base.py": "ONE = 1\n"}
    )
    keys = {"reproduce": RUN_ONE, "cached": True, "include": "shop.py"}
    result = review(Reviewer(flags="base.ONE"), **keys)
    assert (result.passed, result.findings, result.review.kept) == (True, (), 0)
    assert result.rejected[0].refuted
    assert [record.status for record in result.records.findings] == ["dropped"]

    repo.commit({"base.py": "ONE = 2\n"})
    assert not review(Reviewer(flags="base.ONE"), **keys).passed


@pytest.mark.parametrize(("fail_on", "passed"), [("findings", False), ("reproduced", True)])
def test_an_unproved_finding_blocks_unless_the_gate_wants_a_proof(repo, review, fail_on, passed):
    start(repo)
    script = Reviewer(provers=[lambda claim: shop.declines(claim, "It needs a live service.")])
    result = review(script, reproduce=RUN_ONE, fail_on=fail_on)
    assert result.passed == passed
    assert (result.findings[0].reproduced, result.findings[0].not_reproduced) == (False, "It needs a live service.")


@pytest.mark.parametrize(
    ("script", "keys"),
    [
        ({"provers": [shop.crash]}, {}),
        ({"provers": [shop.unloadable_test, shop.declines]}, {}),
        ({"on_test": lambda talk, claim: "no such verdict"}, {}),
        ({}, {"reproduce": [sys.executable, "-m", "no_such_runner", "{files}"]}),
        ({}, {"reproduce": sh('no-such-runner "$@"', "{files}")}),
        ({}, {"reproduce": sh('echo "$@"; echo "Ran 0 tests in 0.0s"; echo; echo OK', "{files}")}),
        ({}, {"setup": "false"}),
        ({}, {"setup": "grep -q changed shop.py"}),
    ],
    ids=["prover", "import", "judge", "runner", "program", "no tests", "setup", "setup on the base"],
)
def test_what_could_not_run_is_a_failure_and_never_a_pass(repo, review, script, keys):
    start(repo)
    result = review(Reviewer(**script), **GATE | keys)
    assert not result.passed
    assert "could not be put to the test" in result.error.message
    assert result.findings[0].reproduced is None


def test_a_defect_in_new_code_is_proved_by_its_fix(repo, review):
    start(repo, broken=[3], new=[3])
    script = {"on_test": credulous}
    assert review(Reviewer(**script), **GATE).findings[0].reproduced is False
    assert review(Reviewer(**script), **GATE, autofix=True).findings[0].reproduced
    # Only the fix could have decided, so a fixer that could not run must not open the gate.
    result = review(Reviewer(**script, fixers=[shop.crash]), **GATE, autofix=True)
    assert (result.passed, result.findings[0].reproduced) == (False, None)


@BOTH_DRIVERS
def test_the_hook_stops_a_defect_in_new_code_as_the_check_would(repo, model, driver):
    start(repo, broken=[3], new=[3])
    repo.git("reset", "--soft", "HEAD~")
    model.script = Reviewer(on_test=credulous)
    task = repo.task_file(kind="review", prompt="Find bugs.", driver=driver, autofix=True, **GATE)
    staged = repo.read("shop.py")

    ran = repo.cli("run", "--hook", *task, env=model.env)

    assert (ran.status, ran.result["findings"][0]["reproduced"]) == (1, True)
    assert repo.read("shop.py") == staged


def test_two_provers_that_choose_one_name_both_get_their_test(repo, review):
    start(repo, broken=[1, 3])

    def named(path):
        def prover(claim):
            claim.test_path = path
            return shop.sound_test(claim)

        return prover

    script = Reviewer(provers=[named("tests/test_sum.py"), named("tests/test_other.py")])
    result = review(script, reproduce=RUN_ONE, autofix=True)
    assert [file.path for file in result.edited] == ["shop.py", "tests/test_other.py", "tests/test_sum.py"]


def test_the_test_has_no_network_and_a_tree_of_its_own_in_the_default_sandbox(repo, review):
    start(repo)
    with socket.create_server(("127.0.0.1", 0)) as server:
        body = (
            "import os, socket; self.assertFalse(os.path.exists('left')); open('left', 'w').close(); "
            f"peer = socket.socket(); self.assertTrue(peer.connect_ex({server.getsockname()})); peer.close(); "
            "self.assertEqual({f}(10), 11)"
        )
        result = review(Reviewer(provers=[shop.with_body(body)]), **GATE, sandbox="online")
    assert result.findings[0].reproduced
    assert "9 != 11" in result.findings[0].proof.output


def test_replay_counts_proofs_and_fixes(repo, model):
    head = start(repo)
    clean = repo.commit({"base.py": "ONE = 1  # one\n"})
    cases = repo.beside / "cases.jsonl"
    expected = [{"path": "shop.py", "line": 1}]
    lines = [{"base": "main", "head": head, "expect": expected}, {"base": head, "head": clean, "expect": []}]
    cases.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    model.script = Reviewer()
    task = repo.task_file(kind="review", driver="api", autofix=True, reproduce=RUN_ONE)
    ran = repo.cli("replay", "--cases", cases, "--out", repo.out, *task, env=model.env)

    report = json.loads((repo.out / "replay.json").read_text())
    assert report["findings"] == {"blocking": 1, "reproduced": 1, "fixed": 1, "refuted": 0}
    assert [report["score"][key] for key in ("found", "reproduced", "fixed", "clean_blocked")] == [1, 1, 1, 0]
    assert "Of 1 blocking finding, a test reproduced 1 and 1 got a checked fix." in ran.stdout

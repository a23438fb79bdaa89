"""Under `fail-on: reproduced`, a finding passes only if it was really put to the test."""

import sys

import pytest

from tests.autofix import shop
from tests.autofix.shop import RUN_ONE, Reviewer, credulous, start
from tests.support.model import answer
from tests.support.runs import sh

GATE = {"reproduce": RUN_ONE, "fail_on": "reproduced"}
UNITTEST = f'{sys.executable} -B -m unittest "$1"'


def assert_untested(result):
    assert not result.passed
    assert "could not be put to the test" in result.error.message
    assert result.findings[0].reproduced is None


@pytest.mark.parametrize(
    "script",
    [
        f"grep -q changed shop.py || exit 127; {UNITTEST}",
        f"{UNITTEST}; exit 1",
    ],
    ids=["the runner is missing on the base", "a coverage floor fails every run"],
)
def test_a_command_that_cannot_pass_on_the_base_fails_the_run(repo, review, script):
    start(repo)
    assert_untested(review(**GATE | {"reproduce": sh(script, "{files}")}))
    assert len(review.asked["prover"]) == 1


def test_a_command_that_breaks_on_the_second_run_is_not_taken_for_a_flaky_test(repo, review):
    start(repo)
    mark = repo.beside / "ran"
    command = sh(f"test -e {mark} && exit 127; touch {mark}; {UNITTEST}", "{files}")
    assert_untested(review(**GATE | {"reproduce": command}, retries=0))


def test_a_command_that_hides_a_failure_refutes_nothing(repo, review):
    start(repo)

    def two_cases(claim):
        body = f"self.assertEqual({claim.function}(10), 11)\n\n    def test_other(self):\n        pass"
        return shop.writes(claim.test_path, shop.unit_test(body))

    assert_untested(review(Reviewer(provers=[two_cases]), **GATE | {"reproduce": sh(f"{UNITTEST} | cat", "{files}")}))


def test_a_command_that_breaks_with_the_fix_fails_the_run_if_the_proof_needs_the_fix(repo, review):
    start(repo, broken=[3], new=[3])
    command = sh(f"{UNITTEST}; exit 1", "{files}")
    assert_untested(review(Reviewer(on_test=credulous), **GATE | {"reproduce": command}, autofix=True))


def test_a_test_that_is_never_run_does_not_hide_a_broken_command(repo, review):
    start(repo)
    script = Reviewer(provers=[shop.sound_test, shop.source_test])
    assert_untested(review(script, **GATE | {"reproduce": sh('no-such-runner "$@"', "{files}")}))


def test_a_prover_that_answers_nothing_fails_the_run_and_is_asked_again_next_time(repo, review):
    start(repo)
    assert_untested(review(Reviewer(provers=[lambda claim: answer(files=[])]), **GATE, cached=True))
    assert review(**GATE, cached=True).findings[0].reproduced


def test_with_no_base_and_no_fix_a_failing_test_is_not_let_through(repo, review):
    start(repo)
    assert_untested(review(**GATE, select={"everything": True}, include="shop.py", scope="files"))


def test_a_test_may_write_a_file_that_is_named_like_the_source(repo, review):
    start(repo)
    body = "open('tests/shop.py', 'w').close(); self.assertEqual({f}(10), 11)"
    assert review(Reviewer(provers=[shop.with_body(body)]), **GATE).findings[0].reproduced


@pytest.mark.parametrize("autofix", [False, True])
def test_a_proof_is_not_lost_because_another_test_has_its_name(repo, review, autofix):
    start(repo, broken=[1, 3])

    def same_name(claim):
        claim.test_path = "tests/test_sum.py"
        return shop.sound_test(claim)

    result = review(Reviewer(provers=[same_name, shop.declines]), **GATE, autofix=autofix)
    assert [finding.reproduced for finding in result.findings] == [True, True]
    assert [bool(finding.fixed) for finding in result.findings] == [autofix, autofix]
    assert len(review.asked["prover"]) == (3 if autofix else 2)


def test_a_failed_fix_does_not_fail_a_review_that_only_reports(repo, review):
    start(repo, broken=[3], new=[3])
    script = Reviewer(on_test=credulous, fixers=[shop.crash])
    assert review(script, reproduce=RUN_ONE, autofix=True, fail_on="failure").passed


def test_a_warning_about_a_broken_command_leaves_out_most_of_its_output(repo, review):
    start(repo)
    result = review(reproduce=sh("seq 1000; echo No runner.; exit 127", "{files}"))
    assert (result.passed, result.error) == (False, None)
    assert result.notices == (
        "A finding in shop.py could not be put to the test. `reproduce` exited with status 127. "
        "The last line of the output is: No runner.",
    )

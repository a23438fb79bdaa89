"""Advice must be able to help with the task that failed."""

import pytest

from split_merge import Task
from split_merge.render.advice import ADVICE, advice

CODEMOD = Task(driver="command", command="fix")
PROGRAM = Task(prompt="Do it.", driver="envelope", command="fix")
REVIEW = Task(prompt="Look.", kind="review")
EDIT = Task(prompt="Do it.")


@pytest.mark.parametrize("task", [CODEMOD, PROGRAM], ids=["command", "envelope"])
@pytest.mark.parametrize("kind", ["invalid_report", "unreported_edit", "phantom_edit", "out_of_scope", "unfinished"])
def test_a_program_is_not_told_to_change_a_model_or_a_prompt(task, kind):
    cure = advice(kind, task).cure
    assert "`model`" not in cure and "`prompt`" not in cure


@pytest.mark.parametrize("kind", ["invalid_report", "unreported_edit", "phantom_edit", "out_of_bucket"])
def test_a_model_is_not_told_to_fix_a_program(kind):
    cure = advice(kind, EDIT).cure
    assert "program" not in cure and "`command`" not in cure


def test_a_codemod_is_not_offered_retries():
    assert not [kind for kind in ("verify_failed", "baseline_failed") if "`retries`" in advice(kind, CODEMOD).cure]


def test_a_review_is_not_told_to_go_on_from_a_draft():
    assert not [kind for kind in ADVICE if "draft" in advice(kind, REVIEW).cure]

from dataclasses import replace

import pytest

from split_merge.render.changelog import changelog
from split_merge.render.summary import summary
from tests.render.page import ATTACKS, assert_printable
from tests.render.samples import edit_saying, large, review_saying
from tests.support.outcomes import finding, red, review, reviewed


def test_a_red_run_says_what_failed_what_changed_and_what_to_do():
    assert summary(red(), "split-merge apply out").split("\n") == [
        "Failed: 1 file could not be finished",
        "type-hints: 7 files (3 edited, 2 unchanged, 1 failed, 1 skipped), "
        "1 from the cache, 58.2s, $0.27, 64,325 tokens",
        "",
        "The check rejected the edits (check_failed). "
        "Fix these errors by hand, or change the task so that the edits avoid them.",
        "  shop/ledger.py:",
        '    shop/ledger.py:88: error: Incompatible return value type (got "float", expected "Decimal")',
        "    Found 1 error in 1 file (checked 1 source file)",
        "",
        "Changed:",
        "  shop/cart.py    +1 -1",
        "  shop/orders.py  +2 -2",
        "  shop/tax.py     +1 -1",
        "",
        "To apply the edits:",
        "  split-merge apply out --partial",
        "",
    ]


def test_a_red_run_gives_the_joint_repairs_diagnosis_beside_the_failure():
    full = red()
    full = replace(full, result=full.result.model_copy(update={"diagnosis": "A person must choose how to round."}))
    assert "in the model's words:\n  A person must choose how to round.\n" in summary(full, None)
    assert "> A person must choose how to round" in changelog(full).partition("How the run went")[0]


def test_a_shard_is_to_be_merged_and_not_applied():
    full = red()
    text = summary(replace(full, result=full.result.model_copy(update={"shard": "1/2"})), "split-merge apply out")
    assert "split-merge merge" in text
    assert "apply" not in text


def test_a_review_lists_findings_by_standing():
    text = summary(review(), "split-merge apply out")
    assert "Findings:\n  shop/search.py:17 high\n    `term` comes from" in text
    assert "Findings, waived:\n  shop/orders.py:90 medium\n" in text
    assert "apply" not in text


def test_a_long_list_is_capped():
    assert summary(large(100), None).endswith("  ... and 60 more in changelog.md\n")


@pytest.mark.parametrize("saying", [edit_saying, review_saying])
def test_no_field_can_command_the_terminal_or_the_runner(saying):
    for words in ATTACKS:
        assert_printable(summary(saying(words), None))


def test_a_findings_other_places_are_listed():
    assert "Also at b.py:2." in summary(reviewed(finding(also=(finding("b.py", 2),))), None)

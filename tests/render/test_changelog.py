from dataclasses import replace
from typing import get_args

import pytest

from split_merge.model.errors import ErrorKind
from split_merge.model.report import Problem
from split_merge.model.result import SkipReason
from split_merge.render.advice import ADVICE, SKIP_REASONS
from split_merge.render.changelog import ChangelogSetting, changelog
from split_merge.render.overview import verdict
from tests.render.page import ATTACKS, assert_inert, fold, page, rows, section, text, texts
from tests.render.samples import edit_saying, review_saying
from tests.support.outcomes import (
    attempt,
    change,
    done,
    failed,
    finding,
    funnel,
    green,
    outcome,
    red,
    reviewed,
    skipped,
)

SETTING = ChangelogSetting("split-merge apply out", "https://github.test/o/r/actions/runs/1", "https://github.test/o/r")
VERDICTS = {
    "Passed: edits to 3 files are proposed, not enforced": green(),
    "Passed: no edits needed in 1 file": outcome(done("a.py"), skipped("b.png")),
    "Passed: no files match the task": outcome(),
    "Passed: every selected file was skipped": outcome(skipped("b.png")),
    "Passed: nothing was checked": outcome(unchecked="A fork has no key."),
    "Passed: no findings in 1 file": reviewed(),
    "Passed: no blocking findings in 1 file": reviewed(finding(severity="low")),
    "Passed: 1 advisory finding": reviewed(finding(), task={"fail_on": ["failure"]}),
    "Shard 2/3 alone passed: no edits needed in 1 file": outcome(done("a.py"), shard="2/3"),
    "Failed: 1 finding to resolve": reviewed(finding()),
    "Passed: no blocking findings in 1 file, 1 waived": reviewed(finding(waived=True)),
    "Failed: 1 file needs edits": outcome(change("a.py"), task={"fail_on": ["edits"]}),
    "Failed: 1 file could not be finished": red(),
    "Failed: 1 subagent could not finish": outcome(done("a.py"), failed_subagents=("worker-0",)),
    "Failed: there is no model key that works": outcome(error=Problem(kind="auth", message="401")),
    "Cancelled: 1 of 2 files finished": outcome(
        change("a.py"), failed("b.py", "cancelled"), error=Problem(kind="cancelled", message="Interrupted.")
    ),
}


def shown(sample, setting=SETTING):
    return page(changelog(sample, setting))


@pytest.mark.parametrize("words", VERDICTS)
def test_the_verdict_comes_first(words):
    assert verdict(VERDICTS[words].result) == words
    assert text(shown(VERDICTS[words])[0]).endswith(words)


def test_a_pass_over_nothing_has_no_green_tick():
    main = shown(outcome(unchecked="A fork has no key."))
    assert "✅" not in text(main)
    assert text(main[1]) == "A fork has no key."


def test_totals_and_the_pull_requests_cost_are_in_the_last_line():
    last = text(shown(green(), ChangelogSetting(spent_usd=1.5))[-1])
    assert "6 files (3 edited, 2 unchanged, 1 skipped) · 1 from the cache · 41.8s · $0.16 · 37,993 tokens" in last
    assert last.endswith("$1.50 on this pull request so far")


def test_a_green_comment_is_its_verdict_and_one_line_with_all_else_folded():
    sample = reviewed(review=funnel(1), rejected=(), subagents=(attempt("searcher-0", "a.py", role="searcher"),))
    assert [child.tag for child in shown(sample)] == ["h3", "details", "p"]
    assert [sample.result.digest[:12] in text(child) for child in shown(sample)] == [False, True, False]


def test_a_companion_and_a_moved_file_are_counted_once():
    tested = outcome(
        done("a.py", "edited"),
        done("test_a.py", "edited", sha256="2" * 64, companion_of="a.py"),
        done("b.py"),
        done("test_b.py", companion_of="b.py"),
    )
    moved = outcome(change("a.js", after=None), done("a.ts", "edited", sha256="2" * 64, renamed_from="a.js"))
    assert "3 files (1 edited, 2 unchanged)" in text(shown(tested)[-1])
    assert "edits to 1 file are" in text(shown(moved)[0])


def test_advice_to_change_the_task_says_on_a_pull_request_that_it_must_be_merged_first():
    on_pull_request = ChangelogSetting(on_pull_request=True)
    too_large, crashed = (outcome(failed("a.py", kind)) for kind in ("too_large", "system"))
    assert "merged first" in text(shown(too_large, on_pull_request))
    assert "merged first" not in text(shown(too_large)) + text(shown(crashed, on_pull_request))


def test_rejected_drafts_are_pointed_to_if_there_are_any():
    assert "rejected.patch" in texts(shown(replace(red(), rejected_patch=b"diff")), "code")
    assert "rejected.patch" not in text(shown(red()))


def test_an_unknown_cost_is_not_shown_as_free():
    main = shown(outcome(change("a.py"), subagents=(attempt("worker-0", "a.py"),), wall_seconds=125))
    assert text(main[-1]).endswith("1 file edited · 2m 05s · run")
    assert rows(main)[0] == ["Subagent", "Status", "Files", "Time"]


def test_delivery_and_notices_come_before_the_details():
    main = shown(outcome(change("a.py"), notices=("The task is new.",)), ChangelogSetting(delivery=("**Committed.**",)))
    assert [text(main[1].find("strong")), text(main[2])] == ["Committed.", "The task is new."]


def test_every_error_kind_has_a_cure_and_every_skip_a_reason():
    assert set(ADVICE) == set(get_args(ErrorKind))
    assert set(SKIP_REASONS) == set(get_args(SkipReason))


def test_a_failure_gives_file_cause_and_cure():
    failure = section(shown(red()), "What failed")
    assert "Fix these errors by hand" in text(failure)
    assert texts(failure, "li") == ["shop/ledger.py"]
    assert texts(failure, "pre")[0].endswith('"Decimal")\nFound 1 error in 1 file (checked 1 source file)')


def test_files_that_fail_alike_are_told_once_and_all_named():
    paths = [f"{n}.py" for n in range(30)]
    failure = section(shown(outcome(*(failed(path, "budget", "All spent.") for path in paths))), "What failed")
    assert text(failure).count("All spent.") == text(failure).count("raise budget") == 1
    assert set(paths) <= set(texts(failure, "code"))


def test_an_attempt_that_a_retry_made_good_is_no_failure():
    attempts = (attempt("worker-0", "a.py", kind="timeout"), attempt("worker-1", "a.py"))
    main = shown(outcome(change("a.py"), subagents=attempts))
    assert [row[1] for row in rows(main)[1:3]] == ["↻ retried: timeout", "✓ ok"]
    assert "fail" not in text(main).lower()
    assert "❌" not in text(main)


def test_each_subagent_has_a_row():
    assert rows(shown(red()))[-2:] == [
        ["worker-3", "❌ failed: check_failed", "shop/ledger.py", "24.9s", "$0.05", "12,005"],
        ["Total", "", "", "58.2s", "$0.27", "64,325"],
    ]


def test_each_change_is_told_with_its_diff_folded():
    summary, diff = fold(shown(green()), "shop/tax.py")
    assert text(summary) == "shop/tax.py +1 -1 · Typed rate."
    assert text(diff) == "@@ -1 +1 @@\n-def rate(region):\n+def rate(region: str) -> Decimal:"


def test_new_deleted_and_empty_files_say_so():
    main = shown(outcome(change("a", None, "++x\n"), change("b", "--x\n", None), change("c", None, "")))
    assert texts(main, "summary") == ["a +1 -0, new", "b +0 -1, deleted", "How the run went"]
    assert "c new" in texts(main, "p")


def test_skipped_files_are_listed_with_the_reason():
    assert texts(fold(shown(green()), "Skipped"), "li") == ["shop/schema_pb2.py: generated"]


def test_the_apply_command_fits_the_run():
    assert texts(shown(green()), "pre")[0] == "split-merge apply out"
    assert texts(shown(red()), "pre")[1] == "split-merge apply out --partial"
    assert "apply" not in text(shown(outcome(done("a.py")))).lower()


@pytest.mark.parametrize("saying", [edit_saying, review_saying])
@pytest.mark.parametrize("words", ATTACKS, ids=range(len(ATTACKS)))
def test_no_field_can_be_more_than_text(saying, words):
    main, harmless = shown(saying(words)), shown(saying("harmless"))
    assert_inert(main)
    for tag in ("h3", "h4", "td", "a"):
        assert len(texts(main, tag)) == len(texts(harmless, tag))
    assert main[-1].find("sub") is not None

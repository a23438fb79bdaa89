import re

from hypothesis import given, settings
from hypothesis import strategies as st

from split_merge.render.changelog import ChangelogSetting, changelog
from split_merge.render.overview import verdict
from tests.render.page import assert_inert, fold, hostile, page, quick, section, text, texts
from tests.render.samples import edit_saying, large, review_saying
from tests.support.outcomes import change, failed, outcome, red

SETTING = ChangelogSetting("split-merge apply out", "https://github.test/run", "https://github.test/o/r")
outcomes = st.one_of(
    st.builds(large, st.integers(0, 60)),
    st.builds(
        lambda saying, words, times: saying(words * times),
        st.sampled_from([edit_saying, review_saying]),
        hostile,
        st.integers(1, 12),
    ),
)


@settings(quick, max_examples=60)
@given(outcomes, st.integers(2000, 8000))
def test_any_comment_fits_and_keeps_its_verdict(sample, limit):
    comment = changelog(sample, SETTING, limit)
    main = page(comment)
    assert len(comment.encode()) <= limit
    assert verdict(sample.result) in text(main[0])
    assert_inert(main)
    if comment != changelog(sample, SETTING):
        assert main[-1].tag == "blockquote"
        assert "changelog.md" in text(main[-1])


def test_a_changelog_that_just_fits_is_whole():
    whole = changelog(red())
    assert changelog(red(), limit=len(whole.encode())) == whole


def test_diffs_go_first_and_their_files_stay():
    sample = outcome(*(change(f"{n}.py", after="new\n" * 100) for n in range(10)))
    main = page(changelog(sample, limit=2000))
    assert {f"{n}.py" for n in range(10)} <= set(texts(main, "code"))
    assert f"Left out to fit: {10 - len(texts(main, 'pre'))} diffs." in text(main[-1])


def test_one_huge_output_takes_nothing_else_with_it():
    main = page(changelog(outcome(failed("a.py", message="error\n" * 9000), change("b.py")), limit=2000))
    assert "a.py" in texts(main, "code")
    assert texts(main, "summary") == ["b.py +1 -1", "How the run went"]
    assert "Left out to fit: 1 error output." in text(main[-1])


def test_of_5000_files_the_failures_and_the_command_stay_and_the_rest_is_counted():
    main = page(changelog(large(5000), SETTING, 65_000))
    assert len(texts(section(main, "What failed"), "code")) >= 500
    assert texts(main, "pre") == ["split-merge apply out --partial"]
    assert "Subagents" not in texts(main, "h4")
    left_out = int(re.search(r"([\d,]+) changed files", text(main[-1]))[1].replace(",", ""))
    assert left_out + len(texts(fold(main, "4,000 files"), "p")) == 4000

import io
import re
import subprocess
import sys

import pytest

from split_merge.model.events import (
    AttemptFinished,
    AttemptStarted,
    FilesEnded,
    Notice,
    Progress,
    RunFinished,
    RunStarted,
)
from split_merge.render.changelog import ChangelogSetting, in_progress
from split_merge.render.progress import log_view
from split_merge.render.terminal import terminal_view
from tests.render.page import ATTACKS, assert_inert, assert_printable, page, rows, text
from tests.render.samples import path_with
from tests.support.outcomes import HEAD, attempt, green

START = RunStarted(green().result.config, HEAD, 4)
EVENTS = (
    START,
    AttemptStarted("worker-0", ("a.py", "b.py")),
    AttemptStarted("worker-1", ("c.py",)),
    FilesEnded(done=2),
    AttemptFinished(attempt("worker-0", "a.py", "b.py", elapsed_seconds=3, cost_usd=0.25)),
    AttemptFinished(attempt("worker-1", "c.py", kind="timeout", message="No answer in 600s.")),
    Notice("Slowing down.", warning=True),
    AttemptStarted("worker-2", ("[bold]c.py",)),
)
HOSTILE = [
    event
    for words in ATTACKS
    for event in (
        AttemptStarted(words, (words,)),
        AttemptFinished(attempt(words, path_with(words), kind="timeout", message=words, notes=words, concern=words)),
        AttemptStarted(words, (words,)),
        Notice(words),
    )
]


def comment(events, limit=65_000):
    progress = Progress(START)
    for event in events:
        progress.take(event)
    return in_progress(progress, ChangelogSetting(), limit)


def logged(events, *, groups):
    stream = io.StringIO()
    show = log_view(stream, groups=groups)
    for event in events:
        show(event)
    return stream.getvalue()


def test_a_file_that_the_final_pass_may_repair_is_no_longer_counted_as_failed():
    repair = [AttemptStarted("joint-1", ("c.py",)), AttemptFinished(attempt("joint-1", "c.py", cost_usd=0.25))]
    assert logged([START, FilesEnded(3, 1), *repair], groups=False).endswith("\n$0.25 so far\n")


@pytest.fixture
def drawn(monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)

    def draw(events):
        stream = io.StringIO()
        with terminal_view(stream) as show:
            for event in events:
                show(event)
        return stream.getvalue()

    return draw


def test_the_live_comment_fills_in():
    main = page(comment(EVENTS))
    assert text(main[0]) == "⏳ type-hints · Running on 4 files"
    assert text(main[1]) == "██████████░░░░░░░░░░ 2 of 4 files done, $0.25 so far"
    assert [row[1] for row in rows(main)[1:]] == ["✓ ok", "unfinished: timeout", "running"]


def test_the_live_comment_starts_without_a_table():
    assert not rows(page(comment([])))


def test_the_live_comment_fits_and_keeps_what_is_running():
    markdown = comment([*[EVENTS[3]] * 500, EVENTS[-1]], limit=2000)
    assert len(markdown.encode()) <= 2000
    assert rows(page(markdown))[-1][:2] == ["worker-2", "running"]


def test_the_live_comment_stays_text():
    assert_inert(page(comment(HOSTILE)))


def test_the_log_is_plain_lines():
    assert logged([*EVENTS, RunFinished(green())], groups=False).splitlines() == [
        "type-hints: 4 files, up to 10 subagents at once",
        "worker-0 started: a.py, b.py",
        "worker-1 started: c.py",
        "worker-0 ok: 2 files, 3.0s, $0.25",
        "2 of 4 files done, $0.25 so far",
        "worker-1 failed (timeout): 1 file, 0.0s",
        "  No answer in 600s.",
        "2 of 4 files done, $0.25 so far",
        "warning: Slowing down.",
        "worker-2 started: [bold]c.py",
    ]


def test_the_log_groups_the_details_of_an_attempt():
    group = "::group::worker-1 failed (timeout): 1 file, 0.0s\n  c.py\n  No answer in 600s.\n::endgroup::\n"
    assert group in logged(EVENTS, groups=True)


def test_the_log_holds_no_command_but_its_own():
    assert_printable(logged(HOSTILE, groups=False))
    grouped = logged(HOSTILE, groups=True)
    assert_printable(grouped, allowed=("::group::", "::endgroup::"))
    assert grouped.count("\n::endgroup::\n") == len(ATTACKS)


def test_the_log_does_not_load_rich():
    program = "import sys, split_merge.render.progress; sys.exit('rich' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_terminal_shows_progress_failures_and_notices(drawn):
    output = drawn(EVENTS)
    plain = re.sub(r"\x1b\[[\d;?]*\w", "", output)
    for words in ("2 of 4 files done, $0.25", "worker-2 [bold]c.py", "No answer in 600s.", "warning: Slowing down."):
        assert words in plain
    assert output.rfind("\x1b[?25h") > output.rfind("\x1b[?25l"), "the cursor is left hidden"


def test_the_terminal_gets_no_foreign_escape(drawn):
    assert not re.search("\x1b\\[2J|\x1b]|[\x07\x9b\u202e\udcff]", drawn([START, *HOSTILE[-8:]]))


def test_the_terminal_keeps_the_first_lines_of_a_failure_as_lines(drawn):
    output = "\n".join(f"line {number}" for number in range(10))
    failure = AttemptFinished(attempt("worker-0", "a.py", kind="check_failed", message=output))
    plain = re.sub(r"\x1b\[[\d;?]*\w", "", drawn([START, failure]))
    assert "\n  line 0\n  line 1\n" in plain and "... and 4 more lines" in plain


def test_the_terminal_says_that_commands_run_while_no_subagent_does(drawn):
    start = RunStarted(START.task.model_copy(update={"verify": ("true",)}), HEAD, 1)
    assert "running the task's commands" in drawn([start, FilesEnded(done=1)])
    assert "running the task's commands" not in drawn([start, AttemptStarted("worker-0", ("a.py",))])

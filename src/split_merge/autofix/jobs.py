"""What the prover, the fixer and the judge are told about one finding."""

import json
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from split_merge.drivers.file_blocks import LEGEND, block, format_for_reviewer, quoted
from split_merge.drivers.job import Action, ReadingJob, Words
from split_merge.drivers.prompts import paragraphs
from split_merge.edit.jobs import Brief, LoneJob
from split_merge.model.files import Change, Source, as_text
from split_merge.model.finding import Candidate
from split_merge.model.task import Role
from split_merge.model.values import Shape, Value
from split_merge.process.command import FILES

_VARYING = re.compile(
    r"\b\d+(\.\d+)? ?(ms|s|sec|seconds)\b|\bduration_ms:? [\d.]+|\b\d+:\d\d:\d\d\b|\b0x[0-9a-f]{6,}\b|\(node:\d+\)"
    r"|\$TMPDIR\S*|(?i:seed)[ =:]+\d+"
)

_FIX = """\
A review of this change found the defect above. Fix it. You work alone: what you were told about other editors, about \
owning files and about answering for each of them does not apply.

Make the smallest edit that removes the cause, wherever that is. Keep what the change set out to do, and leave other \
defects alone. Add no test, and never delete, skip or weaken one.

If the fix needs a decision that only the author can make, such as a choice between two designs or a new public \
interface, edit nothing. Answer `unfinished` for the finding's file, and let the summary say what has to be decided.

Otherwise list only the files that you touched, as `edited`, or as `deleted` to remove one. The author is shown each \
summary, so make it one sentence that says what the fix does."""

_RULE_ON_FAILING_TEST = """\
There are no candidates to rule on. The finding was upheld, and a prover wrote this test to show it. Our code \
ran the test, and it fails with the change. Give one of these four as the `verdict`:

- `shows_defect`: it runs the real code, expects what a user is entitled to, and fails for the finding's reason.
- `intended`: it fails for that reason, but the change is meant to behave in this way.
- `unsound`: it fails for another reason, expects something wrong, mocks the code at fault, only reads the source \
text, or would pass without running its assertions.
- `did_not_run`: the test runner did not start, found no test, or could not load the test file.

A failure on the old code does not count against a test if what it tests is new. The `reason` is one sentence."""

_RULE_ON_PASSING_TEST = """\
There are no candidates to rule on. The finding was upheld, and a prover wrote this test to show it. Our code \
ran the test, and it passes with the change. Give one of these three as the `verdict`:

- `refutes`: it runs the real code under the very conditions that the finding names, so the finding is wrong. This \
drops the finding, so be sure.
- `unsound`: it misses those conditions, or asserts too little, so the finding may still be right.
- `did_not_run`: the test runner found no test, or skipped it.

The `reason` is one sentence for the author."""

_RULE_ON_FIX = """\
There are no candidates to rule on. The finding was upheld, and this fix is proposed. The files above are \
shown without the fix, and your tools show the tree with it. Give one `verdict`:

- `fixed`: the defect is gone in all its places, and the fix brings no new one.
- `remains`: the defect is still there, or the fix only suits the test.
- `new_defect`: the fix breaks something else, weakens a test or a check, makes unrelated edits, or undoes what the \
change set out to do.

The `reason` is one sentence, which points at the deciding code."""


@dataclass(frozen=True)
class Case:
    """A finding, with the brief and the files that every subagent is shown for it."""

    finding: Candidate
    brief: Brief
    files: Sequence[Source]

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(source.path for source in self.files)

    @property
    def text(self) -> str:
        """The files and the finding, as they appear in a prompt."""
        finding = self.finding
        claim = finding.model_dump(mode="json", include={"path", "line", "quote", "removed", "messages"})
        if finding.also:
            claim["also"] = [place.model_dump(include={"path", "line", "quote"}) for place in finding.also]
        files = [format_for_reviewer(source, quoted(source.path)) for source in self.files]
        described = block("finding", json.dumps(claim, indent=1, ensure_ascii=False))
        return "\n\n".join([LEGEND, *files, f"The finding:\n{described}"])


@dataclass(frozen=True)
class CommandOutput:
    """What a command printed, under a sentence that says which run it was."""

    title: str
    output: str

    def __str__(self) -> str:
        return f"{self.title}\n{block('output', self.output)}"

    def normalized(self) -> "CommandOutput":
        """Return the output without its timings and addresses, which differ at every run."""
        return CommandOutput(self.title, _VARYING.sub("", self.output))


@dataclass(frozen=True, kw_only=True)
class WriterJob(LoneJob):
    """A job that writes files for one finding. Each attempt starts afresh, and is only told why the last one failed."""

    case: Case
    rejection: str = ""
    """What the last attempt wrote, and why that was not accepted."""
    outputs: Sequence[CommandOutput] = ()

    def for_cache_key(self) -> Self:
        return replace(self, outputs=[output.normalized() for output in self.outputs])

    def _with_case_and_feedback(self, *parts: str) -> list[str]:
        return [self.case.text, *parts, self.rejection, *map(str, self.outputs)]


@dataclass(frozen=True, kw_only=True)
class ProverJob(WriterJob):
    role: ClassVar[Role] = "prover"
    max_files: ClassVar[int | None] = 1

    command: Sequence[str]
    used_paths: Collection[str] = ()
    """The paths of other findings' tests."""

    def may(self, action: Action, path: str) -> bool:
        return action == "create" and path not in self.used_paths and self.may_write(action, path)

    def instructions(self) -> list[str]:
        request = f"Write one new test file that shows this finding. It is run with `{show_command(self.command)}`."
        if self.used_paths:
            request += f" These names are taken: {', '.join(map(quoted, sorted(self.used_paths)))}."
        return self._with_case_and_feedback(request)


@dataclass(frozen=True, kw_only=True)
class FixJob(WriterJob):
    limits: str
    """A description of the files that the subagent may write."""
    checks: Sequence[str]
    """The commands of the final pass."""
    test: Change | None
    other_fixes: str
    """The diff of the fixes that are already in `view`."""
    author_words: str

    def for_cache_key(self) -> Self:
        """Leave out the author's words, or each new commit message would mean paying for the same fix again."""
        return replace(super().for_cache_key(), author_words="")

    def instructions(self) -> list[str]:
        parts = [self.author_words, _FIX, self.limits]
        if self.other_fixes:
            parts.append(f"Fixes for other findings have changed the files since:\n{block('diff', self.other_fixes)}")
        if self.test:
            parts.append(f"This test must pass with your fix. You cannot change it. {show_test(self.test)}")
        if self.checks:
            parts.append(f"These commands must accept your fix: {_list_commands(self.checks)}.")
        return self._with_case_and_feedback(*parts)


@dataclass(frozen=True, kw_only=True)
class JudgeJob(ReadingJob[Shape]):
    """A question to the judge about one finding's test or fix."""

    role: ClassVar[Role] = "judge"

    case: Case
    outputs: Sequence[CommandOutput] = ()
    feedback: str | None = None
    """Why the last answer could not be used."""

    def for_cache_key(self) -> Self:
        return replace(self, outputs=[output.normalized() for output in self.outputs], feedback=None)

    def _words(self, *parts: str) -> Words:
        shared = [self.case.text, *parts, *map(str, self.outputs)]
        feedback = ""
        if self.feedback:
            feedback = f"Your last answer could not be used:\n{block('failure', self.feedback)}"
        return Words(self.case.brief.text, paragraphs(*shared), feedback)


class TestRuling(Value):
    """The reason comes first, so that a model has thought before it gives its verdict."""

    reason: str
    verdict: Literal["shows_defect", "intended", "refutes", "unsound", "did_not_run"]


@dataclass(frozen=True, kw_only=True)
class JudgeTestJob(JudgeJob[TestRuling]):
    test: Change
    passes: bool
    author_words: str

    @property
    def form(self) -> type[TestRuling]:
        return TestRuling

    def words(self) -> Words:
        question = _RULE_ON_PASSING_TEST if self.passes else _RULE_ON_FAILING_TEST
        return self._words(self.author_words, question, show_test(self.test))


class FixRuling(Value):
    reason: str
    verdict: Literal["fixed", "remains", "new_defect"]


@dataclass(frozen=True, kw_only=True)
class JudgeFixJob(JudgeJob[FixRuling]):
    diff: str
    whole_patch: str
    """The diff of all the fixes in `view`. Empty if there are no others."""
    passed: Sequence[str]
    """The commands that have passed on this tree."""
    author_words: str

    @property
    def form(self) -> type[FixRuling]:
        return FixRuling

    def for_cache_key(self) -> Self:
        """Leave out the author's words, as the key of the fix does."""
        return replace(super().for_cache_key(), author_words="")

    def words(self) -> Words:
        fix = block("fix", self.diff or "(Nothing beyond the other fixes.)")
        parts = [self.author_words, _RULE_ON_FIX, f"The fix:\n{fix}"]
        if self.whole_patch:
            parts.append(f"Together with the fixes for other findings, it is this:\n{block('diff', self.whole_patch)}")
        if self.passed:
            parts.append(f"These commands pass with it: {_list_commands(self.passed)}.")
        return self._words(*parts)


def _list_commands(commands: Sequence[str]) -> str:
    return ", ".join(f"`{command}`" for command in commands)


def show_test(test: Change) -> str:
    assert test.after
    return f"The test, {quoted(test.path)}:\n{block('test', as_text(test.after.content))}"


def show_command(command: Sequence[str], files: str = FILES) -> str:
    """Write a command as it would be typed, with `files` in the place of `{files}`."""
    return " ".join(files if word == FILES else shlex.quote(word) for word in command)

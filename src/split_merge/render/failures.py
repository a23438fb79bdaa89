"""The changelog on work that was not done: what failed, why and what to do, and what was skipped."""

from collections import Counter
from collections.abc import Iterator

from split_merge.model.markup import code, fence, html_prose, prose
from split_merge.model.result import FileResult, Result
from split_merge.model.values import first_few
from split_merge.render.advice import SKIP_REASONS
from split_merge.render.document import Node, Rank, Section, folded, item, listed, paragraph, titled
from split_merge.render.problems import ProblemGroup, problems
from split_merge.render.words import counted

_NAMED = 6
_SENTENCE_LENGTH = 300
_OPEN_LINES = 12


def failures(result: Result) -> Section:
    parts = [part for problem in problems(result) for part in _problem(problem)]
    # A run of `kind: repair` opens with its diagnosis.
    if result.diagnosis and not result.repair:
        parts.append(paragraph("Why it could not be repaired, in the model's words:", Rank.CAUSE))
        parts.append(paragraph(f"> {prose(result.diagnosis)}", Rank.CAUSE))
    return titled("What failed", parts)


def skipped(result: Result) -> Section:
    files = result.in_state("skipped")
    counts = Counter(_why_skipped(file) for file in files)
    reasons = first_few([why for why, _ in counts.most_common()], len(SKIP_REASONS), html_prose)
    items = [item(f"{code(file.path)}: {prose(_why_skipped(file))}", Rank.ROUTINE, "skipped file") for file in files]
    return folded(f"Skipped {counted(len(files), 'file')}: {reasons}", [listed(items)])


def _why_skipped(file: FileResult) -> str:
    reason = file.reason or "no reason given"
    return SKIP_REASONS.get(reason, reason)


def _problem(problem: ProblemGroup) -> Iterator[Node]:
    meaning, cure = problem.advice
    yield paragraph(f"**{meaning}** ({code(problem.kind)}). {cure}", Rank.CURE, "failure")
    for message, names in problem.causes.items():
        yield from _cause(message, names)


def _cause(message: str, names: list[str]) -> Iterator[Node]:
    """Show one message with the files that failed with it. A long message is a tool's output, and is set apart."""
    is_output = "\n" in message or len(message) > _SENTENCE_LENGTH
    phrases = [first_few(names, _NAMED, code)]
    if not is_output:
        phrases.append(prose(message))
    if line := ": ".join(filter(None, phrases)):
        yield paragraph(f"- {line}", Rank.CAUSE, "failure")
    if is_output:
        output = paragraph(fence(message, "text"), Rank.CONTEXT, "error output")
        lines = message.count("\n") + 1
        yield output if lines <= _OPEN_LINES else folded(f"{lines:,} lines of output", [output])
    others = [item(code(name), Rank.CHANGE, "failed file") for name in names[_NAMED:]]
    yield folded(f"The other {counted(len(others), 'file')}", [listed(others)])

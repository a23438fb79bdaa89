"""What the judge is shown, and what it may answer."""

from collections.abc import Collection
from itertools import islice

from split_merge.model.errors import RunnerError
from split_merge.model.finding import Candidate, Ruling, Rulings
from split_merge.model.values import fingerprint, some_of
from split_merge.review.locate import Document

_LINES_AROUND = 20
_LINE_CHARACTERS = 400


def exhibit(candidate: Candidate, document: Document) -> dict[str, object]:
    """A candidate with the code around it: all that the judge learns of it."""
    shown = candidate.model_dump(include={"id", "path", "line", "quote", "severity", "messages", "removed"})
    shown["code"] = _around(document.lines, candidate.head_line) if candidate.head_line else ""
    if candidate.removed:
        shown["code_before"] = _around(document.base_lines, candidate.line)
    if candidate.rules:
        shown["rules"] = [f"{rule.path}:{rule.line}" for rule in candidate.rules]
    return shown


def evidence_digest(candidate: Candidate, document: Document, brief: str) -> str:
    """A digest of what a ruling rests on. Blank lines and line numbers are left out, since they mend nothing."""
    line, lines = candidate.head_line or 1, document.lines
    ways = (range(line - 2, -1, -1), range(line - 1, len(lines)))
    code = [list(islice((lines[i].rstrip() for i in way if lines[i].strip()), _LINES_AROUND + 1)) for way in ways]
    return fingerprint([brief, code])[:16]


def check_rulings(answer: Rulings, ids: Collection[str]) -> dict[str, Ruling]:
    """The rulings by id, if there is exactly one for each of `ids`."""
    rulings = {ruling.id: ruling for ruling in answer.rulings}
    if unknown := rulings.keys() - ids:
        raise RunnerError("invalid_report", f"It ruled on ids that it was not given: {some_of(unknown)}.")
    if missing := set(ids) - rulings.keys():
        raise RunnerError("invalid_report", f"It gave no ruling on {some_of(missing)}.")
    if len(rulings) != len(answer.rulings):
        raise RunnerError("invalid_report", "It ruled twice on one id.")
    return rulings


def _around(lines: list[str], line: int) -> str:
    first = max(line - _LINES_AROUND, 1)
    numbered = enumerate(lines[first - 1 : line + _LINES_AROUND], first)
    return "\n".join(f"{number}\t{text.rstrip()[:_LINE_CHARACTERS]}" for number, text in numbered)

"""All that failed in a run, with what failed alike put together."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from split_merge.model.report import Problem
from split_merge.model.result import Result
from split_merge.render.words import clipped

MOST_CAUSES = 8
_LENGTH = 200

# A path with a line, as in `a.py:3:1:` or `a.ts(3,1):`, or the line alone under a path, as ESLint writes it.
_PLACE = re.compile(r"^\s*(?:[^\s:(]+(?::\d+){1,2}|[^\s:(]+\(\d+,\d+\)|\d+:\d+):?\s+(?:- )?(?=\S)")
_ERROR = re.compile(r"^(?:E\s+|[A-Z]+\d+ |(?i:error)\b|[\w.]*(?:Error|Exception)\b)")
_PARTICULAR = re.compile(r"""(?<!\w)(['"`]).*?\1(?!\w)|(?<!\S)[\w.@-]*/[\w./@-]+|(?<![\w-])\d[\d,.]*\b""")


@dataclass(frozen=True)
class ProblemGroup:
    kind: str
    causes: dict[str, list[str]]
    """Each message, with the files or subagents that it befell. A failure of the whole run may name none."""


def problems(result: Result) -> list[ProblemGroup]:
    """The failure of the whole run comes first."""
    kinds: dict[str, dict[str, list[str]]] = {}
    for kind, message, name in _failures(result):
        names = kinds.setdefault(kind or "unknown", {}).setdefault((message or "").strip("\n"), [])
        if name:
            names.append(name)
    return [ProblemGroup(kind, causes) for kind, causes in kinds.items()]


def failures_without_file(result: Result) -> dict[str, Problem]:
    """By subagent id, the failures that no file shows: a judge's, say."""
    untold = set(result.failed_subagents) - {file.subagent_id for file in result.in_state("failed")}
    return {a.subagent_id: a.error for a in result.subagents if a.error and a.subagent_id in untold}


def _failures(result: Result) -> Iterator[tuple[str | None, str | None, str | None]]:
    if result.error:
        yield result.error.kind, result.error.message, None
    for file in result.in_state("failed"):
        yield file.reason, file.message, file.path
    for subagent_id, error in failures_without_file(result).items():
        yield error.kind, error.message, subagent_id


def common_causes(failures: Mapping[str, Sequence[str]]) -> list[tuple[str, int]]:
    """Each error with the number of files that have it, the commonest first. `failures` gives the files by message.

    It is empty unless that says more than the messages do, which is when different messages share an error.
    """
    files: Counter[str] = Counter()
    wordings: dict[str, list[str]] = {}
    for message, names in failures.items():
        for cause, line in _errors(message, names).items():
            files[cause] += len(names)
            wordings.setdefault(cause, []).append(line)
    if all(len(lines) == 1 for lines in wordings.values()):
        return []
    # Names that are the same everywhere are part of the cause.
    shown = {cause: lines[0] if len(set(lines)) == 1 else cause for cause, lines in wordings.items()}
    return [(clipped(shown[cause], _LENGTH), count) for cause, count in files.most_common(MOST_CAUSES) if count]


def _errors(message: str, names: Sequence[str]) -> dict[str, str]:
    """The lines that state an error, by what is left of each without its names and numbers."""
    lines = [line[: 5 * _LENGTH] for line in message.split("\n") if line.strip()]
    placed = [line[match.end() :] for line in lines if (match := _PLACE.match(line))]
    stated = [line for line in placed if not line.startswith(("note:", "in "))] or list(filter(_ERROR.match, lines))
    errors = {}
    for line in stated or lines[-1:]:
        line = " ".join(line.split())
        general = line.replace(names[0], "...") if len(names) == 1 else line
        errors[_PARTICULAR.sub(lambda found: "...".center(5, found[1]) if found[1] else "...", general)] = line
    return errors

"""The result as plain text, for standard output."""

from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent

from split_merge.model.finding import Candidate
from split_merge.model.markup import one_line, printable
from split_merge.model.result import FullResult, Result
from split_merge.model.values import first_few
from split_merge.render.advice import REJECTED_PATCH
from split_merge.render.edits import diffstat, how_it_was_made, listed_edits
from split_merge.render.overview import apply_line, totals, verdict
from split_merge.render.places import place, removal
from split_merge.render.problems import ProblemGroup, problems
from split_merge.render.repair import repair_summary
from split_merge.render.standing import by_standing
from split_merge.render.subagents import by_model, notes_of
from split_merge.render.words import counted

_MOST_ENTRIES = 20
_MOST_CAUSES = 5
_MOST_LINES = 12
_JOIN_SHARDS = "When every shard has ended, give their result folders to `split-merge merge`."


def summary(full: FullResult, apply_command: str | None, *, notices: bool = True) -> str:
    result = full.result
    headline = verdict(result, overridden=bool(full.override))
    paragraphs = [
        f"{headline}\n{result.task}: {result.unchecked or ', '.join(totals(result))}",
        *repair_summary(result),
        "\n".join([*how_it_was_made(result, one_line), *by_model(result, one_line)]),
        "\n".join(result.notices if notices else ()),
        *map(_problem, problems(result)),
        _diagnosis(result),
        REJECTED_PATCH if full.rejected_patch else "",
        *_findings(result),
        _changes(full),
        _parts(result),
        _notes(result),
    ]
    if result.shard:
        paragraphs.append(_JOIN_SHARDS)
    elif apply_command and result.edited:
        work = "fixes" if result.kind == "review" else "edits"
        paragraphs.append(_under(f"To apply the {work}:", [apply_line(result, apply_command)]))
    return printable("\n\n".join(filter(None, paragraphs))) + "\n"


def _problem(problem: ProblemGroup) -> str:
    meaning, cure = problem.advice
    causes = [_cause(message, names) for message, names in problem.causes.items()]
    title = f"{meaning} ({one_line(problem.kind)}). {cure}"
    return _under(title, causes, _MOST_CAUSES)


def _diagnosis(result: Result) -> str:
    """Quote the joint repair of an edit run. The summary of a `kind: repair` run has already opened with this."""
    if not result.diagnosis or result.repair:
        return ""
    return _under("Why it could not be repaired, in the model's words:", [result.diagnosis])


def _cause(message: str, names: list[str]) -> str:
    lines = message.split("\n") if message else []
    who = first_few(names, 3, one_line)
    if len(lines) > 1:
        return _under(f"{who or 'Output'}:", lines, _MOST_LINES)
    return ": ".join(filter(None, [who, *lines]))


def _findings(result: Result) -> Iterator[str]:
    for standing, findings in by_standing(result).items():
        if entries := list(map(_finding, findings)):
            yield _under("Findings:" if standing == "counts" else f"Findings, {standing}:", entries)


def _finding(finding: Candidate) -> str:
    also = [f"Also at {one_line(place(other))}." for other in finding.also]
    title = f"{one_line(place(finding))}{removal(finding)} {finding.severity}{_rules(finding)}"
    return _under(title, [*finding.messages, *also, *_proof_and_fix(finding)])


def _proof_and_fix(finding: Candidate) -> Iterator[str]:
    if finding.reproduced and finding.proof:
        yield f"Reproduced by {one_line(finding.proof.path)}. The test and its output are in changelog.md."
    elif finding.not_reproduced:
        yield f"Not reproduced: {one_line(finding.not_reproduced)}"
    if finding.fix:
        checks = ", ".join(["the judge", *map(one_line, finding.fix.checked_by)])
        yield f"Fix: {one_line(finding.fix.summary)}"
        yield f"Checked by {checks}." if finding.fix.checked_by else "Only the judge checked it."
    elif finding.needs_decision:
        yield f"No fix, since it needs a design decision: {one_line(finding.not_fixed or '')}"
    elif finding.not_fixed:
        yield f"No fix: {one_line(finding.not_fixed)}"


def _rules(finding: Candidate) -> str:
    return "".join(f", rule {one_line(rule.name)} ({one_line(rule.path)}:{rule.line})" for rule in finding.rules)


def _changes(full: FullResult) -> str:
    files = listed_edits(full.result)
    width = max((len(one_line(file.path)) for file in files[:_MOST_ENTRIES]), default=0)
    entries = [f"{one_line(file.path):{width}}  {diffstat(file, full, one_line)}" for file in files]
    title = "The fixes change:" if full.result.kind == "review" else "Changed:"
    return _under(title, entries) if entries else ""


def _notes(result: Result) -> str:
    """List the notes that belong to the edits. A codemod's notes only say where its output is, and are left out."""
    if result.repair:
        return ""  # A repair's notes are its diagnosis, which is shown already.
    kept = {note for file in result.files for note in file.notes}
    entries = [f"{one_line(note.author)}: {one_line(note.text)}" for note in notes_of(result) if note.text in kept]
    return _under("Notes:", entries, _MOST_CAUSES) if entries else ""


def _parts(result: Result) -> str:
    counts = Counter(file.part for file in listed_edits(result) if file.part)
    entries = [f"{one_line(' + '.join(part))}: {counted(files, 'file')}" for part, files in sorted(counts.items())]
    return _under("Parts:", entries, len(entries)) if entries else ""


def _under(title: str, entries: Sequence[str], most: int = _MOST_ENTRIES) -> str:
    """Indent at most `most` entries under a title, and count the rest."""
    rest = [f"... and {len(entries) - most:,} more in changelog.md"] if len(entries) > most else []
    return "\n".join([title, *(indent(entry, "  ") for entry in [*entries[:most], *rest] if entry)])

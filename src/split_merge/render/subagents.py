"""The changelog's table of subagents, with one row for each attempt, and their notes."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from split_merge.model.markup import cell, code, prose
from split_merge.model.result import Attempt, Result
from split_merge.model.values import dollars
from split_merge.render.document import Block, Rank, Section, folded, item, listed, row
from split_merge.render.words import clipped, counted, duration, token_count

_CONCERN_LENGTH = 80
_ALIGNMENT = {
    **dict.fromkeys(("Subagent", "Concern", "Model", "Status", "Files"), ":--"),
    **dict.fromkeys(("Start", "Time", "Cost", "Tokens"), "--:"),
}


class Row(NamedTuple):
    """A row of the table. Its cells are keyed by the titles of their columns."""

    cells: dict[str, str]
    rank: Rank = Rank.ROUTINE


class Note(NamedTuple):
    author: str
    text: str


def subagents(result: Result) -> list[Section]:
    failed = set(result.failed_subagents)
    rows = [_row(attempt, failed=attempt.subagent_id in failed) for attempt in result.subagents]
    if len(rows) > 1:
        rows.append(Row({"Subagent": "**Total**", **_bill(result.wall_seconds, result)}))
    notes = [item(f"{code(note.author)}: {prose(note.text)}", Rank.ROUTINE, "note") for note in notes_of(result)]
    return [table(rows), folded(f"Notes from {counted(len(notes), 'subagent')}", [listed(notes)])]


def notes_of(result: Result) -> list[Note]:
    """Return the subagents' notes. Notes from earlier runs come last, and name a file in place of a subagent."""
    notes = [Note(attempt.subagent_id, attempt.notes) for attempt in result.subagents if attempt.notes]
    known = {note.text for note in notes}
    for file in result.files:
        for text in file.notes:
            if text not in known:
                known.add(text)
                notes.append(Note(f"earlier, on {file.path}", text))
    return notes


def by_model(result: Result, show: Callable[[str], str]) -> list[str]:
    """Say what each model did and cost, if the task lists several models. `show` escapes a model's name."""
    if len(result.config.models) < 2:
        return []
    old_paths = set(result.renames.values())
    inputs = [file for file in result.files if not file.companion_of and file.path not in old_paths]
    files_finished = Counter(file.subagent_id for file in inputs if file.state not in ("failed", "skipped"))
    sentences = []
    for model in dict.fromkeys(attempt.model for attempt in result.subagents if attempt.model):
        attempts = [attempt for attempt in result.subagents if attempt.model == model]
        files = sum(files_finished[attempt.subagent_id] for attempt in attempts)
        sentences.append(f"{show(clipped(model, _CONCERN_LENGTH))} {_work_done(attempts, files)} {_price(attempts)}.")
    return sentences


def _work_done(attempts: Sequence[Attempt], files: int) -> str:
    roles = {attempt.role for attempt in attempts}
    phrases = {
        # A lead's work, or an attempt that failed, costs money and finishes no file.
        "editor": f"finished {counted(files, 'file')}" if files else f"made {counted(len(attempts), 'attempt')}",
        "searcher": f"searched {counted(files, 'file')}",
        "judge": "judged",
    }
    return " and ".join(phrase for role, phrase in phrases.items() if role in roles) or "chose the concerns"


def _price(attempts: Sequence[Attempt]) -> str:
    costs = [attempt.cost_usd for attempt in attempts if attempt.cost_usd is not None]
    return f"for {dollars(sum(costs))}" if costs else "at an unknown price"


def table(rows: Sequence[Row]) -> Section:
    """Write the rows as a table. A column with nothing in it is left out."""
    columns = [column for column in _ALIGNMENT if any(cells.get(column) for cells, _ in rows)]
    lines = [Block(row(cells.get(column, "") for column in columns), rank, "subagent row") for cells, rank in rows]
    return Section(row(columns) + row(_ALIGNMENT[column] for column in columns), lines, "\n")


def bucket_cells(subagent_id: str, paths: Sequence[str], status: str) -> dict[str, str]:
    files = cell(paths[0]) if len(paths) == 1 else counted(len(paths), "file")
    return {"Subagent": prose(subagent_id), "Status": status, "Files": files}


def attempt_cells(attempt: Attempt, status: str) -> dict[str, str]:
    kind = f": {cell(attempt.error.kind)}" if attempt.error else ""
    return {
        **bucket_cells(attempt.subagent_id, attempt.paths, status + kind),
        "Concern": prose(clipped(attempt.concern or "", _CONCERN_LENGTH)),
        "Model": cell(clipped(attempt.model, _CONCERN_LENGTH)) if attempt.model else "",
        "Start": "" if attempt.role == "editor" else duration(attempt.started_seconds),
        **_bill(attempt.elapsed_seconds, attempt),
    }


def finished_status(attempt: Attempt) -> str | None:
    """Return the status cell of an attempt that did all of its work, and None for any other attempt."""
    if attempt.status in ("failed", "partial"):
        return None
    return f"✓ {attempt.status if attempt.role == 'editor' else 'ok'}"


def _row(attempt: Attempt, *, failed: bool) -> Row:
    if failed:
        return Row(attempt_cells(attempt, "❌ partial" if attempt.status == "partial" else "❌ failed"), Rank.CONTEXT)
    if status := finished_status(attempt):
        return Row(attempt_cells(attempt, status))
    was_cancelled = attempt.error and attempt.error.kind == "cancelled"
    return Row(attempt_cells(attempt, "stopped" if was_cancelled else "↻ retried"))


def _bill(seconds: float, spender: Attempt | Result) -> dict[str, str]:
    cost, tokens = spender.cost_usd, spender.tokens
    return {
        "Time": duration(seconds),
        "Cost": "" if cost is None else dollars(cost),
        "Tokens": f"{token_count(tokens):,}" if tokens else "",
    }

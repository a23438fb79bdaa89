"""A result's verdict and totals, as plain text. They hold nothing untrusted, so they need no escaping."""

from collections import Counter

from split_merge.model.result import Result, State
from split_merge.model.values import dollars
from split_merge.render.problems import problems
from split_merge.render.repair import repair_verdict
from split_merge.render.words import counted, duration, token_count

_STATES: tuple[State, ...] = ("edited", "unchanged", "reviewed", "failed", "skipped")


def verdict(result: Result, *, committed: bool = False, overridden: bool = False, queued: bool = False) -> str:
    """Say in one line whether the gate passed, and why."""
    if result.repair and not (result.has_failures or overridden or queued):
        return repair_verdict(result, committed=committed)
    if overridden:
        word = "overridden"
    elif result.passed:
        word = "passed"
    elif _cancelled(result):
        word = "cancelled"
    else:
        word = "failed"
    opening = f"Shard {result.shard} alone {word}" if result.shard else word.capitalize()
    if queued:
        opening += " in the merge queue"
    waived = sum(finding.waived for finding in result.findings)
    why = _why_unfinished(result) if result.has_failures else _outcome(result, committed)
    return f"{opening}: {why}, {waived:,} waived" if waived else f"{opening}: {why}"


def glyph(result: Result, *, committed: bool = False) -> str:
    if result.repair and committed:
        return "🔧"
    if not result.passed:
        return "⏹️" if _cancelled(result) else "❌"
    return "✅" if result.repair or _count_worked_on(result) else "⚪"


def totals(result: Result) -> list[str]:
    """Return a phrase each for the files, the time and the cost."""
    phrases = [_files(result)] if result.files or not result.repair else []
    if cached := sum(file.cached and not file.renamed_from for file in result.files):
        phrases.append(f"{cached:,} from the cache")
    phrases.append(duration(result.wall_seconds))
    if (cost := result.cost_usd) is not None:
        phrases.append(dollars(cost))
    if tokens := result.tokens:
        phrases.append(counted(token_count(tokens), "token"))
    return phrases


def apply_line(result: Result, command: str) -> str:
    return f"{command} --partial" if result.has_failures else command


def _count_states(result: Result) -> Counter[State]:
    """Count the files by state. A renamed file counts once, and a companion counts only if it was changed."""
    moved = set(result.renames.values())
    states: Counter[State] = Counter()
    for file in result.files:
        if file.path in moved or (file.companion_of and not file.changed):
            continue
        if result.kind == "review" and file.changed:
            # A fix does not change how many files were reviewed, and its test is not one of them.
            if not file.untouched:
                states["reviewed"] += 1
        elif file.changed and file.state != "failed":
            states["edited"] += 1
        elif file.state == "edited":
            # Only its companion was changed.
            states["unchanged"] += 1
        else:
            states[file.state] += 1
    return states


def _files(result: Result) -> str:
    states = _count_states(result)
    files = counted(states.total(), "file")
    names: dict[State, str] = {state: state for state in _STATES if states[state]}
    if "failed" in names and _cancelled(result):
        names["failed"] = "unfinished"
    if len(names) <= 1:
        return " ".join([files, *names.values()])
    counts = ", ".join(f"{states[state]:,} {name}" for state, name in names.items())
    return f"{files} ({counts})"


def _cancelled(result: Result) -> bool:
    return result.error is not None and result.error.kind == "cancelled"


def _count_worked_on(result: Result) -> int:
    states = _count_states(result)
    return states.total() - states["skipped"]


def _why_unfinished(result: Result) -> str:
    failed, files = _count_states(result)["failed"], _count_worked_on(result)
    if _cancelled(result):
        return f"{files - failed:,} of {counted(files, 'file')} finished"
    if failed and not result.error:
        return f"{counted(failed, 'file')} could not be finished"
    if groups := problems(result):
        meaning = groups[0].advice.meaning
        return meaning[0].lower() + meaning[1:]
    return f"{counted(len(result.failed_subagents), 'subagent')} could not finish"


def _proved_and_fixed(result: Result, committed: bool) -> str:
    phrases = []
    if reproduced := sum(bool(finding.reproduced) for finding in result.blocking):
        phrases.append(f"{reproduced:,} reproduced")
    if fixed := sum(bool(finding.fix) for finding in result.blocking):
        phrases.append(f"{counted(fixed, 'fix', 'fixes')} {'committed' if committed else 'ready'}")
    return "".join(f", {phrase}" for phrase in phrases)


def _outcome(result: Result, committed: bool) -> str:
    """Say what a run without failures found or changed."""
    if result.failing_findings:
        return f"{counted(len(result.failing_findings), 'finding')} to resolve{_proved_and_fixed(result, committed)}"
    if result.blocking:
        return counted(len(result.blocking), "advisory finding") + _proved_and_fixed(result, committed)
    edited = _count_states(result)["edited"]
    if not edited:
        return _nothing_found(result)
    if committed:
        return f"{counted(edited, 'file')} needed edits, which are now committed"
    if result.passed:
        return f"edits to {counted(edited, 'file')} are proposed, not enforced"
    return f"{counted(edited, 'file needs', 'files need')} edits"


def _nothing_found(result: Result) -> str:
    """Say how much a run without edits or blocking findings looked at, so that an empty pass shows as one."""
    if result.unchecked is not None:
        return "nothing was checked"
    if not result.files:
        return "no files fell to it" if result.shard else "no files match the task"
    files = _count_worked_on(result)
    if not files:
        return "every selected file was skipped"
    if result.kind != "review":
        return f"no edits needed in {counted(files, 'file')}"
    invented = result.review.invented if result.review else 0
    dropped = f" ({invented:,} dropped as invented)" if invented else ""
    return f"no {'blocking ' if result.findings else ''}findings in {counted(files, 'file')}{dropped}"

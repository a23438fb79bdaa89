"""A review's findings as SARIF 2.1.0, for GitHub code scanning."""

from typing import Any

from split_merge.model.finding import Candidate
from split_merge.model.markup import prose
from split_merge.model.result import Result
from split_merge.render.findings import how_to_waive
from split_merge.render.places import head_line, uri
from split_merge.render.standing import gravest_first
from split_merge.render.words import clipped

Json = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"high": "error", "medium": "warning", "low": "note"}
# Code scanning refuses a file with more results, or with a longer description of a rule.
_MOST_RESULTS = 25_000
_DESCRIPTION_LENGTH = 1024
_NOT_REVIEWED = "The review of this file did not finish, so it may have faults that no alert shows."


def sarif(result: Result) -> Json:
    """Return one SARIF run, with one rule for the task's findings and one for the files that it failed to review.

    It has no fingerprints, because `upload-sarif` computes its own and warns of each that differs.
    """
    rule = {
        "id": result.task,
        "shortDescription": {"text": f"split-merge review: {result.task}"},
        "fullDescription": {"text": clipped(_text(result.config.prompt or result.task), _DESCRIPTION_LENGTH)},
        "help": {"text": how_to_waive(result.task)},
    }
    unfinished: Json = {
        "id": f"{result.task}/not-reviewed",
        "shortDescription": {"text": f"split-merge could not review this file: {result.task}"},
        "fullDescription": {"text": _NOT_REVIEWED},
        "help": {"text": "The job's summary gives the cause. Run the job again."},
    }
    gaps = [_result(unfinished["id"], "error", _NOT_REVIEWED, _location(path, 1)) for path in _not_reviewed(result)]
    # Code scanning ignores `suppressions`, and would open an alert for a waived finding.
    findings = [_finding(finding, result) for finding in gravest_first(result.findings) if not finding.waived]
    run = {
        "tool": {"driver": {"name": "split-merge", "rules": [rule, unfinished] if gaps else [rule]}},
        # The category, which keeps one task's upload from closing another's alerts.
        "automationDetails": {"id": f"split-merge/{result.task}/"},
        # Code scanning rejects an unsuccessful run whole. That is right only if no alert can say what is missing.
        "invocations": [{"executionSuccessful": bool(gaps) or not (result.has_failures or result.unchecked)}],
        "results": [*gaps, *findings][:_MOST_RESULTS],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _not_reviewed(result: Result) -> list[str]:
    """Return the failed files. A failure that names none, such as the judge's, puts all of them in doubt."""
    if not result.has_failures:
        return []
    return [file.path for file in result.in_state("failed") or result.in_state("reviewed")]


def _finding(finding: Candidate, result: Result) -> Json:
    message = "\n\n".join(map(_text, finding.messages)) or "No message."
    if finding.removed:
        message = f"On text that the change removed: {message}"
    if not finding.path:
        message = f"On the change as a whole: {message}"
    level = _LEVELS[finding.severity] if finding.in_scope else "note"
    # Code scanning refuses a result without a place, so one on the whole change is put at the top of a reviewed file.
    anywhere = next((file.path for file in result.files if file.state == "reviewed" and file.sha256), ".")
    first, *others = (_location(one.path or anywhere, head_line(one) or 1) for one in (finding, *finding.also))
    entry = _result(result.task, level, message, first)
    if others:
        entry["relatedLocations"] = [{"id": number, **other} for number, other in enumerate(others, 1)]
    return entry


def _result(rule: str, level: str, message: str, location: Json) -> Json:
    return {"ruleId": rule, "level": level, "message": {"text": message}, "locations": [location]}


def _location(path: str, line: int) -> Json:
    return {"physicalLocation": {"artifactLocation": {"uri": uri(path)}, "region": {"startLine": line}}}


def _text(text: str) -> str:
    """Escape text for a SARIF message, which reads brackets as links and braces as placeholders."""
    return prose(text).replace("{", "{{").replace("}", "}}")

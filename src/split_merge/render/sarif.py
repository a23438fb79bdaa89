"""A review's findings as SARIF 2.1.0, for GitHub code scanning."""

from typing import Any

from split_merge.model.finding import Candidate
from split_merge.model.markup import prose
from split_merge.model.result import Result
from split_merge.render.findings import how_to_waive
from split_merge.render.places import head_line, uri
from split_merge.render.standing import most_severe_first
from split_merge.render.words import clipped

Json = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"high": "error", "medium": "warning", "low": "note"}
# Code scanning refuses a file with more results, or with a longer description of a rule.
_MOST_RESULTS = 25_000
_DESCRIPTION_LENGTH = 1024
_NOT_REVIEWED = "The review of this file did not finish, so it may have faults that no alert shows."


def sarif(result: Result) -> Json:
    """Return a SARIF log with an alert for each finding, and an alert for each file whose review failed.

    The alerts have no fingerprints, because `upload-sarif` computes its own and warns of each that differs.
    """
    rules = [_findings_rule(result)]
    alerts = []
    unreviewed = _unreviewed_paths(result)
    if unreviewed:
        rule = _not_reviewed_rule(result)
        rules.append(rule)
        alerts += [_alert(rule["id"], "error", _NOT_REVIEWED, _location(path, 1)) for path in unreviewed]
    # Code scanning ignores `suppressions`, and would open an alert for a waived finding.
    alerts += [_finding_alert(finding, result) for finding in most_severe_first(result.findings) if not finding.waived]

    # Code scanning rejects an unsuccessful run whole, so a failed review counts as successful if alerts show the gap.
    is_complete = not (result.has_failures or result.unchecked)
    run = {
        "tool": {"driver": {"name": "split-merge", "rules": rules}},
        # This is the category, which keeps one task's upload from closing another task's alerts.
        "automationDetails": {"id": f"split-merge/{result.task}/"},
        "invocations": [{"executionSuccessful": is_complete or bool(unreviewed)}],
        "results": alerts[:_MOST_RESULTS],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _findings_rule(result: Result) -> Json:
    return {
        "id": result.task,
        "shortDescription": {"text": f"split-merge review: {result.task}"},
        "fullDescription": {"text": clipped(_escaped(result.config.prompt or result.task), _DESCRIPTION_LENGTH)},
        "help": {"text": how_to_waive(result.task)},
    }


def _not_reviewed_rule(result: Result) -> Json:
    return {
        "id": f"{result.task}/not-reviewed",
        "shortDescription": {"text": f"split-merge could not review this file: {result.task}"},
        "fullDescription": {"text": _NOT_REVIEWED},
        "help": {"text": "The job's summary gives the cause, and says what to do."},
    }


def _unreviewed_paths(result: Result) -> list[str]:
    """Return the failed files. After a failure that names no file, such as the judge's, return every reviewed file."""
    if not result.has_failures:
        return []
    files = result.in_state("failed") or result.in_state("reviewed")
    return [file.path for file in files]


def _finding_alert(finding: Candidate, result: Result) -> Json:
    message = "\n\n".join(map(_escaped, finding.messages)) or "No message."
    if finding.removed:
        message = f"On text that the change removed: {message}"
    if not finding.path:
        message = f"On the change as a whole: {message}"
    level = _LEVELS[finding.severity] if finding.in_scope else "note"
    alert = _alert(result.task, level, message, _location_of(finding, result))
    if finding.also:
        alert["relatedLocations"] = [
            {"id": number, **_location_of(other, result)} for number, other in enumerate(finding.also, 1)
        ]
    return alert


def _alert(rule_id: str, level: str, message: str, location: Json) -> Json:
    return {"ruleId": rule_id, "level": level, "message": {"text": message}, "locations": [location]}


def _location_of(finding: Candidate, result: Result) -> Json:
    """Locate a finding. Code scanning needs a file, so a finding on the whole change goes on any reviewed file."""
    path = finding.path or next((file.path for file in result.in_state("reviewed") if file.sha256), ".")
    return _location(path, head_line(finding) or 1)


def _location(path: str, line: int) -> Json:
    return {"physicalLocation": {"artifactLocation": {"uri": uri(path)}, "region": {"startLine": line}}}


def _escaped(text: str) -> str:
    """Escape text for a SARIF message, which reads brackets as links and braces as placeholders."""
    return prose(text).replace("{", "{{").replace("}", "}}")

"""A replay's report as `replay.json`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from split_merge.replay.cases import Bug
from split_merge.replay.score import Replayed, count_proofs_and_fixes

if TYPE_CHECKING:
    from split_merge.replay.report import Report


def report_as_json(report: "Report") -> str:
    data: dict[str, object] = {
        "changes": [_change(change, is_plan=report.is_plan) for change in report.changes],
        "rules": [],
        "score": None,
    }
    if report.score:
        data["score"] = {name: count for name, count in asdict(report.score).items() if count is not None}
    if not report.is_plan:
        data["rules"] = [row.as_json(["blocking"]) for row in report.rule_rows]
        if report.task.reproduce or report.task.autofix:
            data["findings"] = asdict(count_proofs_and_fixes(report.changes))
    if report.left_out:
        data["left_out"] = sum(report.left_out.values())
    if report.with_base_rules is not None:
        data["newly_blocked"] = [change.case.head for change in report.newly_blocked]
    return json.dumps(data, indent=1)


def _change(change: Replayed, *, is_plan: bool) -> dict[str, object]:
    return {
        "commit": change.case.head,
        "base": change.case.base,
        "subject": change.case.subject,
        "passed": None if is_plan else bool(change.result and change.result.passed),
        "error": change.error,
        "cost_usd": change.cost_usd,
        "folder": change.folder,
        "findings": [finding.model_dump() for finding in change.findings],
        "expected": [_bug(change, bug, is_plan=is_plan) for bug in change.expected_bugs],
    }


def _bug(change: Replayed, bug: Bug, *, is_plan: bool) -> dict[str, object]:
    return {
        "places": [span._asdict() for span in bug.spans],
        "rule": bug.rule,
        "note": bug.note,
        "found": None if is_plan else bool(change.findings_for(bug)),
    }

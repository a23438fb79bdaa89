"""Pure functions that say what the tests and the fixes mean for each finding, its record and the files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from split_merge.autofix.checks import Changes
from split_merge.autofix.fix import FixState
from split_merge.autofix.prove import Trial
from split_merge.autofix.taken import hunks_of
from split_merge.edit.outcome import with_changes
from split_merge.model.files import Blob, Change, as_text
from split_merge.model.finding import Candidate, Proof
from split_merge.model.record import Record, Records
from split_merge.model.report import Problem
from split_merge.model.result import FileResult

_NEVER_PASSED = "A test fails as the finding says, but it passes neither on the base nor with a fix."
_NEEDS_FIX = (
    "A test fails as the finding says, but it does not pass on the base. "
    "To prove the finding with a fix, run with `autofix` on."
)
_NO_BASE = "A test fails as the finding says, but there is no base to compare with. Run with `autofix` on."


@dataclass
class Outcome:
    """What has become of one blocking finding so far."""

    finding: Candidate
    gated_on_proof: bool
    """The finding blocks only if it is reproduced."""
    earlier: Candidate | None = None
    """The finding as a run on this same commit left it.

    The earlier verdict stands, so that nobody can rerun the check until it is green. Only a proof replaces the verdict.
    """
    trial: Trial | None = None
    fix_state: FixState | None = None

    @property
    def test(self) -> Change | None:
        """The test, if it fails on the head for the reason that the finding gives."""
        if self.trial and self.trial.verdict == "shows_defect":
            return self.trial.test
        return self.earlier_test

    @property
    def earlier_test(self) -> Change | None:
        """The test that reproduced the finding in an earlier run on this commit."""
        if not (self.earlier and self.earlier.reproduced and self.earlier.proof):
            return None
        proof = self.earlier.proof
        return Change.between(proof.path, None, Blob(proof.test.encode()))

    @property
    def wants_fix(self) -> bool:
        finding = self.updated_finding()
        return not (finding.refuted or finding.needs_decision)

    def why_untested(self) -> Problem | None:
        """Return what kept a subagent or a command from deciding whether the finding can be reproduced."""
        trial = self.trial
        if not trial or self.earlier or self._is_reproduced:
            return None
        if trial.verdict == "did_not_run":
            output = f"\n{trial.on_head.output}" if trial.on_head else ""
            return trial.problem or Problem(kind="not_tested", message=f"{trial.reason}{output}")
        if not self.test:
            return None
        if trial.problem or not self.gated_on_proof:
            return trial.problem
        # The test fails, and only a fix could still have shown that the test is able to pass.
        if self.fix_state:
            return self.fix_state.problem
        return None if trial.on_base else Problem(kind="not_tested", message=_NO_BASE)

    def updated_finding(self) -> Candidate:
        """Return the finding with what is known so far about its proof and its fix."""
        return self.finding.model_copy(update=self._proof_fields() | self._fix_fields())

    @property
    def _is_reproduced(self) -> bool:
        """Whether the test fails for the finding's reason, and has been seen to pass on the base or with a fix."""
        if not (self.trial and self.trial.verdict == "shows_defect"):
            return False
        return self.trial.passes_on_base or bool(self.fix_state and self.fix_state.test_passed)

    def _proof_fields(self) -> dict[str, Any]:
        trial = self.trial
        if trial and self._is_reproduced:
            return {"reproduced": True, "proof": _proof(trial)}
        if self.earlier:
            return {name: getattr(self.earlier, name) for name in ("reproduced", "not_reproduced", "refuted", "proof")}
        if not trial:
            return {}
        if problem := self.why_untested():
            return {"not_reproduced": problem.message.partition("\n")[0]}
        if trial.verdict == "refutes":
            return {"reproduced": False, "refuted": True, "not_reproduced": trial.reason, "proof": _proof(trial)}
        if not self.test:
            return {"reproduced": False, "not_reproduced": trial.reason}
        if self.fix_state:
            return {"reproduced": False, "not_reproduced": _NEVER_PASSED}
        return {"reproduced": False, "not_reproduced": _NEEDS_FIX if trial.on_base else _NO_BASE}

    def _fix_fields(self) -> dict[str, Any]:
        fix_state = self.fix_state
        if self.trial and self.trial.verdict == "intended":
            return {"fixed": False, "needs_decision": True, "not_fixed": f"It may be intended. {self.trial.reason}"}
        if not fix_state or fix_state.is_open:
            return {}
        return {
            "fixed": fix_state.fix is not None,
            "fix": fix_state.fix,
            "not_fixed": fix_state.not_fixed,
            "needs_decision": fix_state.needs_decision,
        }


def updated_records(
    records: Records, findings: Mapping[str, Candidate], patch: Changes, taken: Collection[str], head: str | None
) -> Records:
    """Copy the findings, given by name, into their records. `taken` names the records whose fix is in the head."""

    def update(record: Record) -> Record:
        if record.name in taken:
            return record.model_copy(update={"fix": "taken"})
        finding = findings.get(record.name)
        if not finding:
            return record
        fields: dict[str, Any] = {"finding": finding.model_copy(update={"id": record.finding.id})}
        if finding.refuted:
            fields |= {"status": "dropped", "ended_at": head}
        if finding.fix:
            changes = (patch[path] for path in finding.fix.paths if path in patch)
            fields |= {"fix": "offered", "fix_hunks": hunks_of(changes)}
        return record.model_copy(update=fields)

    return records.model_copy(update={"findings": tuple(map(update, records.findings))})


def files_with_patch(files: Sequence[FileResult], patch: Changes, findings: Sequence[Candidate]) -> list[FileResult]:
    """Mark the patch's files as edited. A fix and its test are one unit, so that `apply` takes both or neither."""
    units: dict[str, set[str]] = {path: {path} for path in patch}
    for finding in findings:
        if finding.fix:
            paths = list(finding.fix.paths)
            if finding.proof:
                paths.append(finding.proof.path)
            joined = {member for path in paths for member in units.get(path, ())}
            units |= dict.fromkeys(joined, joined)

    listed = []
    for file in with_changes(files, patch.values()):
        unit = units.get(file.path, set())
        listed.append(file.model_copy(update={"unit": min(unit)}) if len(unit) > 1 else file)
    return listed


def _proof(trial: Trial) -> Proof:
    assert trial.test
    assert trial.test.after
    assert trial.on_head
    return Proof(path=trial.test.path, test=as_text(trial.test.after.content), output=trial.on_head.output)

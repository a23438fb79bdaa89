"""What became of each finding of a pull request. The task's comment keeps this, hidden, for `stats`."""

from typing import Literal, Self

from split_merge.model.finding import Candidate
from split_merge.model.result import FullResult, Result
from split_merge.model.values import CommitId, Packable, RepoPath, Value
from split_merge.render.places import head_line
from split_merge.render.standing import unreviewed
from split_merge.render.words import clipped

_ROOM = 6000
_REASON_LENGTH = 200


class Raised(Value):
    """A finding, at the place and in the change where it was first reported."""

    rules: tuple[tuple[str, str], ...] = ()
    """The file and the name of each."""
    state: Literal["open", "fixed", "dismissed"] = "open"
    reason: str = ""
    base: CommitId | None = None
    head: CommitId | None = None
    path: RepoPath | None = None
    line: int | None = None


class Ledger(Packable):
    most_unpacked_bytes = 1_000_000

    findings: dict[str, Raised] = {}  # noqa: RUF012 (pydantic copies it)
    """By name."""
    base: CommitId | None = None
    """Of the last run, if that reviewed everything."""
    overridden: bool = False
    author_may_dismiss: bool = True
    complete: bool = True
    """False once findings were left out for want of room."""

    def after(self, full: FullResult) -> Self:
        """Add what a run found, and mark as fixed what it no longer finds."""
        result, findings = full.result, dict(self.findings)
        kept = {self._name_of(finding): finding for finding in result.findings}
        unseen = unreviewed(result)
        for name, old in self.findings.items():
            if name in kept or old.state != "open" or result.has_failures or result.unchecked or old.path in unseen:
                continue
            if old.head == result.head:
                del findings[name]  # Nobody pushed, so nobody fixed it.
            else:
                findings[name] = old.model_copy(update={"state": "fixed"})
        for name, finding in kept.items():
            if finding.in_scope and (finding.waived or finding.judged or not result.config.judge):
                reason = clipped(finding.waiver.reason, _REASON_LENGTH) if finding.waiver else ""
                now = {"state": "dismissed" if finding.waived else "open", "reason": reason}
                findings[name] = (findings.get(name) or _raised(finding, result)).model_copy(update=now)
        return type(self)(
            findings=findings,
            base=None if result.has_failures else result.base,
            overridden=bool(full.override),
            author_may_dismiss=result.config.waivers == "anyone",
            complete=self.complete,
        )

    def _name_of(self, finding: Candidate) -> str:
        """A finding with several places is the same one after its first place is mended."""
        names = (name for one in (finding, *finding.also) for name in (one.name, *one.aliases))
        return next((name for name in names if name in self.findings), finding.name)

    def pack(self) -> str:
        """As text that fits the comment. The newest findings are cut first."""
        if len(text := self._packed()) <= _ROOM:
            return text
        fewer = dict(list(self.findings.items())[: len(self.findings) * 3 // 4])
        return self.model_copy(update={"findings": fewer, "complete": False}).pack()


def _raised(finding: Candidate, result: Result) -> Raised:
    rules = tuple((rule.path, rule.name) for rule in finding.rules)
    return Raised(rules=rules, base=result.base, head=result.head, path=finding.path or None, line=head_line(finding))

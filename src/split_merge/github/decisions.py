"""What people have decided about a run: dismissed findings, and the override label.

Both are asked of GitHub by each job that gives a verdict. Nothing that a result folder says of them is believed.
"""

from dataclasses import replace
from datetime import datetime

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.conversation import may_write
from split_merge.github.delivery import Published, Refusal
from split_merge.github.dismissals import Dismissals, read_dismissals
from split_merge.github.payloads import Label, PullRequest, User
from split_merge.github.terms import Policy
from split_merge.model.finding import Candidate
from split_merge.model.markup import code
from split_merge.model.result import FullResult, Override
from split_merge.model.values import Value

_REFUSALS_SHOWN = 5


class _IssueEvent(Value):
    event: str
    actor: User | None = None
    label: Label | None = None
    created_at: datetime


def without_decisions(full: FullResult, policy: Policy) -> FullResult:
    """The run as it ended, without the decisions that an earlier job recorded or that a folder claims."""
    result = full.result
    findings = tuple(_undismissed(finding) for finding in result.findings)
    config = result.config.model_copy(update={"override_label": policy.override_label, "waivers": policy.waivers})
    return replace(full, result=result.model_copy(update={"findings": findings, "config": config}), override=None)


def decide(
    client: GitHubClient, number: int, task: str, full: FullResult, policy: Policy
) -> tuple[FullResult, Published]:
    """Apply the decisions to a run that has none. One that GitHub cannot confirm does not count."""
    notes: list[str] = []
    warnings: list[str] = []

    def unconfirmed(what: str, fault: Fault) -> None:
        warnings.append(f"Could not look for {what}: {fault}. {fault.cure('pull-requests: read')}".rstrip())
        notes.append(f"GitHub could not be asked for {what}, so none counts. Run the check again.")

    try:
        full, refused = client.persist(lambda: _dismissed(client, number, task, full, policy))
        notes += [f"**The dismissal by {code(by)} does not count:** {why}." for by, why in refused[-_REFUSALS_SHOWN:]]
    except Fault as fault:
        unconfirmed("a dismissal", fault)
    if (label := policy.override_label) and not full.passed:
        try:
            full = replace(full, override=client.persist(lambda: find_override(client, number, label)))
        except Refusal as refusal:
            notes.append(f"**The label {code(label)} does not count,** because {refusal.markdown}.")
        except Fault as fault:
            unconfirmed("an override", fault)
    if full.override:
        warnings.append(f"The gate failed, and {full.override.by} overrode it with the label {full.override.label}.")
    return full, Published(tuple(notes), tuple(warnings))


def _undismissed(finding: Candidate) -> Candidate:
    dismissed = finding.waiver and finding.waiver.how == "comment"
    return finding.model_copy(update={"waived": False, "waiver": None}) if dismissed else finding


def _dismissed(
    client: GitHubClient, number: int, task: str, full: FullResult, policy: Policy
) -> tuple[FullResult, list[tuple[str, str]]]:
    result = full.result
    if not (names := {name for f in result.findings if not f.waived for name in (f.name, *f.aliases)}):
        return full, []
    found = find_dismissals(client, number, task, policy, names)
    waivers = (next(filter(None, map(found.accepted.get, (f.name, *f.aliases))), None) for f in result.findings)
    findings = tuple(f.waive(waiver) if waiver else f for f, waiver in zip(result.findings, waivers, strict=True))
    return replace(full, result=result.model_copy(update={"findings": findings})), found.refused


def find_dismissals(
    client: GitHubClient, number: int, task: str, policy: Policy, names: set[str] | None = None
) -> Dismissals:
    """Those of the findings with these names, or else all."""
    author = _pull(client, number).user if policy.waivers == "reviewers" else None
    return read_dismissals(client, number, task, names, barred=author.login if author else None)


def find_override(client: GitHubClient, number: int, label: str) -> Override | None:
    """None without the label. Raises `Refusal` for one that does not count."""
    # Not from the event's payload, which a re-run repeats however old it is.
    pull = _pull(client, number)
    if not any(other.is_named(label) for other in pull.labels):
        return None
    events = client.list_all(f"issues/{number}/events", _IssueEvent)
    added = [event for event in events if event.event == "labeled" and event.label and event.label.is_named(label)]
    if not (added and (by := added[-1].actor)):
        raise Refusal("GitHub does not say who added it")
    if not may_write(client, by.login):
        raise Refusal("it was added by someone without write access", [by.login])
    # Whoever can push to a branch of this repository could have added the label too. A fork's owner could not.
    pushed = pull.head.repo.pushed_at if pull.from_fork and pull.head.repo else None
    if pushed and pushed >= added[-1].created_at:
        raise Refusal("the fork has been pushed to since. Look at what is new, then add the label again")
    return Override(label, by.login)


def _pull(client: GitHubClient, number: int) -> PullRequest:
    return PullRequest.model_validate(client.repository.get_pull(number).raw_data)

"""Where a review's records come from: the pull request's comment and, since there may be none, the cache."""

from split_merge.context import RunContext
from split_merge.git.repo import Repo
from split_merge.model.record import Record, Records
from split_merge.model.values import fingerprint


def load_records(context: RunContext, from_comment: Records | None) -> Records:
    """Return the comment's records, and those of the cache that the comment lacks.

    Only the comment can say that a commit has been reviewed. Without a comment, the searches are in the cache anyway.
    """
    cached = context.cache.get(_key(context), Records) or Records()
    first = from_comment or cached.model_copy(update={"reviewed": ""})
    records = {record.name: record for record in first.findings}
    missing = [record for record in cached.findings if record.name not in records]
    if not first.branches:
        first = first.model_copy(update={"brief": cached.brief, "branches": cached.branches})
    # A finished run has had the last word on its commit, whatever a run that was never published has left in the cache.
    if first.reviewed:
        missing = [record for record in missing if record.status != "open"]
    kept = [_reopened(record) for record in (*records.values(), *missing) if _is_worth_keeping(record)]
    return first.model_copy(update={"findings": tuple(kept)})


def save_records(context: RunContext, records: Records) -> None:
    context.cache.put(_key(context), records)


def _is_worth_keeping(record: Record) -> bool:
    """A claim that was never reported as part of the change is forgotten once nobody makes it."""
    return bool(record.status == "open" or record.anchors or record.raised or record.answers)


def _reopened(record: Record) -> Record:
    """Open a finding that a passing test refuted. A test depends on the whole tree, so each run tries it again."""
    if record.status == "dropped" and record.finding.refuted:
        return record.model_copy(update={"status": "open", "ended_at": None})
    return record


def _key(context: RunContext) -> str:
    return fingerprint(["records", context.task.name, _change(context.repo)])


def _change(repo: Repo) -> object:
    """Return what stays the same from one push to the next: the pull request, or else the branch."""
    if repo.trigger:
        return repo.trigger.pull_request or repo.trigger.branch
    head = (repo.checkout.own / "HEAD").read_bytes().decode(errors="replace")
    return [str(repo.checkout.root), head if head.startswith("ref:") else None]

"""Loading the records of the last review, and saving those of this one.

A pull request's records are in its comment and nowhere else. A dismissal goes by a record's name, so a copy in the
cache would let the cache decide whether a dismissal holds. Without a pull request nobody can dismiss a finding, and
the records are kept in the cache, one list for each branch.
"""

from split_merge.context import RunContext
from split_merge.git.repo import Repo
from split_merge.model.record import Record, Records
from split_merge.model.trigger import REPLAY
from split_merge.model.values import fingerprint


def load_records(context: RunContext, from_comment: Records | None) -> Records:
    """Return the records that this run starts from."""
    records = from_comment or _read_cache(context)
    findings = [_reopen_if_refuted(record) for record in records.findings if _is_worth_keeping(record)]
    return records.model_copy(update={"findings": tuple(findings)})


def save_records(context: RunContext, records: Records) -> None:
    """Save the records in the cache, unless they belong in a comment. `github/` writes the comment."""
    if _keeps_records_in_cache(context.repo):
        context.cache.put(_cache_key(context), records)


def _read_cache(context: RunContext) -> Records:
    """Return the cached records of the findings, and nothing that would steer the search.

    The scoper's earlier concerns, or a note that the commit has been reviewed, would make a run with a warm cache
    search for other things than a run with a cold cache.
    """
    if not _keeps_records_in_cache(context.repo):
        return Records()
    cached = context.cache.get(_cache_key(context), Records) or Records()
    return Records(findings=cached.findings)


def _keeps_records_in_cache(repo: Repo) -> bool:
    """Whether the run has no pull request. A replay keeps no records at all, since its changes are unrelated."""
    if repo.trigger is None:
        return True
    return repo.trigger.conversation is None and repo.trigger.event != REPLAY


def _is_worth_keeping(record: Record) -> bool:
    """Whether a record is open, is still followed, or was ever shown to people as a finding or in an answer."""
    return bool(record.status == "open" or record.anchors or record.raised or record.answers)


def _reopen_if_refuted(record: Record) -> Record:
    """Reopen a finding that a passing test refuted. A test depends on the whole tree, so each run tries it again."""
    if record.status == "dropped" and record.finding.refuted:
        return record.model_copy(update={"status": "open", "ended_at": None})
    return record


def _cache_key(context: RunContext) -> str:
    return fingerprint(["records", context.task.name, _branch(context.repo)])


def _branch(repo: Repo) -> object:
    """Identify the branch under review, in a way that stays the same from one commit to the next."""
    if repo.trigger:
        return repo.trigger.branch
    head = (repo.checkout.own / "HEAD").read_bytes().decode(errors="replace")
    branch = head if head.startswith("ref:") else None
    return [str(repo.checkout.root), branch]

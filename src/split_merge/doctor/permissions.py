"""The rights that the action needs of a job's token, and how a job's `permissions` compare with them."""

from collections.abc import Collection, Mapping
from enum import IntEnum


class Access(IntEnum):
    none = 0
    read = 1
    write = 2


Rights = dict[str, Access]
_WITHOUT_PULL_REQUEST = {"push", "schedule", "workflow_dispatch", "merge_group"}
_SCOPES = ("actions", "contents", "pull-requests")


def needed(step: str, deliver: str, events: Collection[str]) -> Rights:
    """Return the rights without which this step of the action fails."""
    if step == "rerun":
        return {"actions": Access.write, "pull-requests": Access.read}
    rights = {} if step == "publish" else {"contents": Access.read}
    if step not in ("all", "publish") or deliver == "none":
        return rights
    if deliver == "commit":
        return {"contents": Access.write, "pull-requests": Access.write}
    if events and _WITHOUT_PULL_REQUEST.issuperset(events):
        return rights
    return {**rights, "pull-requests": Access.write}


def useful(step: str, deliver: str) -> Rights:
    """Return the further rights that the action uses if it has them: to read decisions, and to resolve threads."""
    resolves = deliver == "suggest" and step in ("all", "publish")
    return {"contents": Access.write if resolves else Access.read, "pull-requests": Access.read}


def granted(permissions: str | Mapping[str, str]) -> Rights:
    """Read a job's `permissions`, which may be `read-all` or `write-all`."""
    if isinstance(permissions, str):
        level = permissions.removesuffix("-all")
        permissions = dict.fromkeys((*_SCOPES, "every other scope"), level)
    return {scope: Access.__members__.get(level, Access.none) for scope, level in permissions.items()}


def joined(*all_rights: Rights) -> Rights:
    """Combine several sets of rights, with the highest access for each scope."""
    scopes = sorted({scope for rights in all_rights for scope in rights})
    return {scope: max(rights.get(scope, Access.none) for rights in all_rights) for scope in scopes}


def beyond(rights: Rights, limit: Rights) -> Rights:
    """Return those of `rights` that exceed `limit`."""
    return {scope: access for scope, access in rights.items() if access > limit.get(scope, Access.none)}


def spelled(rights: Rights) -> str:
    return ", ".join(f"{scope}: {access.name}" for scope, access in rights.items())

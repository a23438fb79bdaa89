"""Finding the commits that a change runs between, in a clone that may have almost no history."""

from split_merge.git.command import GitError
from split_merge.git.store import Store
from split_merge.model.errors import SplitMergeError
from split_merge.model.trigger import Trigger

_DEPTHS = (20, 200, 2000, 2**31 - 1)


class MissingHistory(SplitMergeError):
    pass


async def event_base(store: Store, trigger: Trigger) -> str | None:
    """The commit that an event's head is a change to, fetched if need be."""
    if trigger.pull_request and (merged_into := await _base_of_test_merge(store, trigger)):
        return await _base_after_retarget(store, trigger, await find_or_fetch(store, merged_into))
    if not trigger.base or (not trigger.proposed and trigger.base == f"refs/heads/{trigger.branch}"):
        # Compared with itself, a branch would pass with nothing selected.
        return None
    try:
        return await find_or_fetch(store, trigger.base)
    except MissingHistory:
        if trigger.event != "push" or trigger.default_branch in (None, trigger.branch):
            raise
        # After a force-push the commit that the branch was on may be gone.
        return await find_or_fetch(store, f"refs/heads/{trigger.default_branch}")


async def find_or_fetch(store: Store, revision: str) -> str:
    """The id of a commit, given by id or by a name that the remote has for it."""
    tracking = revision.replace("refs/heads/", "refs/remotes/origin/").replace("refs/pull/", "refs/remotes/pull/")
    if known := await (store.checkout.git if revision.startswith("refs/") else store.git).commit(tracking):
        return known
    await _fetch(store, [revision], depth=1 if _shallow_commits(store) else None)
    return await store.git.line("rev-parse", "--verify", "FETCH_HEAD^{commit}")


async def merge_base(store: Store, base: str, head: str, *, may_fetch: bool, name: str) -> str:
    found = await store.git.maybe("merge-base", base, head)
    for depth in _DEPTHS:
        if not may_fetch or not _shallow_commits(store):
            break
        if found and await _is_nearest_ancestor(store, base, head, found):
            break
        await _fetch(store, [base, head], depth)
        found = await store.git.maybe("merge-base", base, head)
    if found:
        return found
    if _shallow_commits(store) and not may_fetch:
        raise SplitMergeError(
            f"No merge base with {name}: this clone is shallow. Run `git fetch --unshallow`; in a workflow, give "
            "actions/checkout `fetch-depth: 0`."
        )
    raise SplitMergeError(f"No merge base with {name}: the histories are unrelated. Give another --base, or --all.")


async def _base_of_test_merge(store: Store, trigger: Trigger) -> str | None:
    """The payload's base can be stale, and the first parent of GitHub's test merge is not.

    The merge is found by its ref. HEAD will not do: it may be a later commit of the author's, with any parents.
    """
    try:
        merge = await find_or_fetch(store, f"refs/pull/{trigger.pull_request}/merge")
    except MissingHistory:
        return None
    # Only the raw commit names the parents that a shallow clone hides.
    header = (await store.git.line("cat-file", "commit", merge)).partition("\n\n")[0]
    parents = [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]
    return parents[0] if parents[1:] == [trigger.head] else None


async def _base_after_retarget(store: Store, trigger: Trigger, merged_into: str) -> str:
    """Check the test merge's base against the pull request's base branch, and return the commit to use.

    When a pull request gets another base, GitHub keeps the test merge onto the old one until the next push.
    """
    if not (trigger.base and trigger.base_branch):
        return merged_into
    try:
        tip = await find_or_fetch(store, f"refs/heads/{trigger.base_branch}")
    except MissingHistory:
        return await find_or_fetch(store, trigger.base)
    if merged_into == tip:
        return tip
    # The tip is the last resort: once the pull request is merged it holds the head, and nothing would be selected.
    on_branch = [c for c in dict.fromkeys((merged_into, trigger.base)) if await _is_ancestor(store, c, tip)] or [tip]
    first, last = on_branch[0], on_branch[-1]
    return last if first != last and await _is_ancestor(store, first, last) else first


async def _is_ancestor(store: Store, commit: str, tip: str) -> bool:
    try:
        return await merge_base(store, tip, await find_or_fetch(store, commit), may_fetch=True, name=tip) == commit
    except SplitMergeError:
        return False


def _shallow_commits(store: Store) -> set[str]:
    """The commits whose parents a shallow clone hides."""
    shallow = store.path / "shallow"
    return set(shallow.read_text().split()) if shallow.exists() else set()


async def _is_nearest_ancestor(store: Store, base: str, head: str, found: str) -> bool:
    """Where history is cut off short of a common ancestor, a nearer one may lie behind the cut."""
    return _shallow_commits(store).isdisjoint((await store.git.line("rev-list", base, head, f"^{found}")).split())


async def _fetch(store: Store, revisions: list[str], depth: int | None) -> None:
    options = ["--quiet", "--no-tags", "--no-recurse-submodules", *([f"--depth={depth}"] if depth else [])]
    try:
        await store.git("fetch", *options, "--end-of-options", "origin", *revisions)
    except GitError as error:
        raise MissingHistory(
            f"The checkout lacks history for {' and '.join(revisions)}, and it could not be fetched. Give the job "
            f"`contents: read`, or give actions/checkout `fetch-depth: 0`.\n{error}"
        ) from None

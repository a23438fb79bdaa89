"""`check` on a bucket's edits, and `verify` on the merged tree."""

from collections.abc import Mapping, Sequence

from split_merge.cache.entries import Ledger
from split_merge.edit.bisect import sift
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.files import Blob
from split_merge.model.report import Problem
from split_merge.model.task import Task
from split_merge.model.values import some_of
from split_merge.pool.log import Journal
from split_merge.workspaces.lending import Workspaces
from split_merge.workspaces.workspace import Workspace


async def objection(
    command: Sequence[str], files: Mapping[str, Blob | None], workspace: Workspace, workspaces: Workspaces
) -> str | None:
    """What `command` has against `files`, which the workspace holds; None if it passes."""
    finished = await workspaces.run(command, [path for path, blob in files.items() if blob], workspace)
    if not finished.ok:
        return finished.explain(command[0])
    try:
        rewritten = [path for path, blob in workspace.read(files).items() if blob != files[path]]
    except RunnerError as error:
        return error.message
    if rewritten:
        # It passed other bytes than those that would land.
        return f"{command[0]} changed the files that it was to test: {some_of(rewritten)}. Run it without fixing."
    return None


async def verify_merged(command: Sequence[str], ledger: Ledger, workspaces: Workspaces, journal: Journal) -> None:
    """Leave in the ledger only edits that passed together. Raises `RunnerError` if the tree fails without any."""

    async def attempt(names: Sequence[str]) -> str | None:
        journal.emit(Notice(f"Running verify with {len(names)} of {len(edited)} edits."))
        files = {path: change.after for path, change in ledger.merged(names).items()}
        async with workspaces.lend(None) as workspace:
            workspace.write(files)
            output = await objection(command, files, workspace, workspaces)
        return journal.clean(output) if output else None

    workspaces.retire_used()
    edited = ledger.edited
    if not (output := await attempt(edited)):
        ledger.verified = True
        return
    if baseline := await attempt([]) if edited else output:
        untested = Problem(
            kind="baseline_failed", message="`verify` fails without any edit, so it cannot test this one."
        )
        for name in edited:
            ledger.withdraw(name, untested, evict=False)
        raise RunnerError("baseline_failed", baseline)

    sifted = await sift(edited, attempt, limits.VERIFY_RUNS - 2)
    for name, rejection in sifted.rejected.items():
        ledger.withdraw(name, Problem(kind="verify_failed", message=rejection), evict=True)
    message = f"It was in no set that passed within {limits.VERIFY_RUNS} runs of `verify`. It stays in the cache."
    for name in sifted.untried:
        ledger.withdraw(name, Problem(kind="verify_failed", message=message), evict=False)
    ledger.verified = True


def warn_if_unverified(task: Task, ledger: Ledger, journal: Journal) -> None:
    if task.verify and ledger.edited and not ledger.verified:
        journal.warn("The run ended before `verify` had passed, so these edits have not been tested together.")

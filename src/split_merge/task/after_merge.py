"""What merging a pull request would do to the files that a task needs."""

from split_merge.git import history
from split_merge.git.repo import Repo
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.task.rule_places import MARKDOWN
from split_merge.task.tree import Tree


def may_change(task: Task, base: Tree, head: Tree) -> bool:
    """Whether the head differs in a file that the task names. `base` is the tree that the task was loaded from."""
    differing = base.differences(head)
    rules = task.rules and any(path.lower().endswith((*MARKDOWN, ".cursorrules")) for path in differing)
    return bool(rules or differing & (base.consulted | _scripts(task)))


async def tree_after_merge(repo: Repo, base: Tree, head: Tree) -> Tree:
    """Lay the change over the base. The head will not do: a branch that is behind has an old task."""
    assert base.commit
    fork_point = await history.merge_base(repo.store, base.commit, repo.commit, may_fetch=True, name="the base")
    before = base.entries if fork_point == base.commit else await repo.store.entries(fork_point)
    return base.with_change(before, head.entries)


def lost_script(task: Task, base: Tree, merged: Tree) -> str | None:
    """Name a script that the task runs and the change removes."""
    gone = [path for path in _scripts(task) if path in base.entries and path not in merged.entries]
    return f"The task runs {min(gone)}, which is no longer there." if gone else None


def changes_workflow(base: Tree, merged: Tree) -> bool:
    return any(path.startswith(".github/workflows/") for path in base.differences(merged))


def _scripts(task: Task) -> set[str]:
    """The words of the task's commands that may name a script of the repository: a program, or its first argument."""
    return {word.removeprefix("./") for key in COMMAND_KEYS for command in task.commands(key) for word in command[:2]}

"""`deliver: commit` on a pull request: one commit on top of its head, or none."""

from collections.abc import Sequence
from urllib.parse import quote

from github.GitCommit import GitCommit

from split_merge.github import trailers
from split_merge.github.client import Fault, GitHubClient
from split_merge.github.delivery import Published, Refusal
from split_merge.github.trees import build_tree, check_committable
from split_merge.model.files import Change
from split_merge.model.trigger import Trigger
from split_merge.render.words import counted

MOVED = "the branch has moved since this run began, so nothing was pushed"
_MOST_ROUNDS = 3
_JOB_AUTHOR = "github-actions[bot]"


def commit_to_pull_request(
    client: GitHubClient,
    trigger: Trigger,
    number: int,
    task: str,
    changes: Sequence[Change],
    renames: int = 0,
    *,
    title: str | None = None,
) -> Published:
    if trigger.fork or trigger.branch is None:
        raise Refusal("the branch is in a fork")
    if trigger.branch == trigger.default_branch:
        raise Refusal("the pull request's branch is the default branch")
    check_committable(changes)
    repository, branch = client.repository, trigger.branch
    files = len(changes) - renames

    pull = client.persist(lambda: repository.get_pull(number).complete())
    if pull.state != "open":
        raise Refusal("the pull request is closed")
    if pull.head.sha != trigger.head:
        raise Refusal(MOVED)
    parent = client.persist(lambda: repository.get_git_commit(trigger.head))
    earlier = trailers.tasks_in(parent.message)
    if task in earlier:
        raise Refusal("this task has committed since the last push by anyone else, and doing so again could loop")

    bot_round = _count_round(client, trigger, parent) if trigger.dependabot or trigger.renovate else None

    tree = build_tree(client, parent, changes)
    message = trailers.message(
        task, files, client.job.run_url, after=earlier, title=title, dependabot=trigger.dependabot, bot_round=bot_round
    )
    # With no author or committer given, GitHub signs it.
    created = client.persist(lambda: repository.create_git_commit(message, tree, [parent]))
    commit = created.sha
    try:
        client.persist(lambda: _advance(client, branch, trigger.head, commit))
    except Fault as fault:
        if fault.status == 404 or "not a fast forward" in str(fault):
            raise Refusal(MOVED) from None
        raise
    link = f"[`{commit[:7]}`]({client.job.repository_url}/commit/{commit})"
    note = f"**Committed** as {link}: {counted(files, 'file')}. Pull before you push again."
    if client.persist(lambda: created.author and created.author.name) == _JOB_AUTHOR:
        note += " GitHub starts no checks for a commit by the job's own token: approve the new commit's workflows."
    return Published((note,), committed=True)


def is_our_commit(client: GitHubClient, commit: str, task: str) -> bool:
    return task in trailers.tasks_in(client.persist(lambda: client.repository.get_git_commit(commit)).message)


def _count_round(client: GitHubClient, trigger: Trigger, parent: GitCommit) -> trailers.Round:
    """Count how often in a row a bot has dropped our commit, and refuse to take turns with the bot for ever.

    A bot that overwrites our commit starts a new run. After a rebase the tree differs, and the count starts again.
    """
    current = trailers.round_in(parent.message)
    if current and trailers.tasks_in(parent.message):
        return current  # Another task has committed in this round.
    tree, previous = parent.tree.sha, trigger.previous_head
    if previous is None or client.job.run_attempt > 1:
        return trailers.Round(1, tree)
    try:
        last = trailers.round_in(client.persist(lambda: client.repository.get_git_commit(previous)).message)
    except Fault as fault:
        if fault.status != 404:
            raise
        last = None
    if last is None or last.tree != tree:
        return trailers.Round(1, tree)
    if last.number >= _MOST_ROUNDS:
        raise Refusal(
            f"the bot has dropped our commit {_MOST_ROUNDS} times in a row and changed nothing else, so this could "
            "loop. To commit once more, run the job again"
        )
    return trailers.Round(last.number + 1, tree)


def _advance(client: GitHubClient, branch: str, head: str, commit: str) -> None:
    tip = client.repository.get_git_ref(f"heads/{branch}").object.sha
    # Compare the tip ourselves. `force: False` alone would accept our commit on a branch that was moved back.
    if tip == head:
        # `GitRef.edit` would rely on the answer's own URL to have escaped a `#` in the name.
        url = f"{client.repository.url}/git/refs/heads/{quote(branch)}"
        client.github.requester.requestJsonAndCheck("PATCH", url, input={"sha": commit, "force": False})
    elif tip != commit:
        raise Refusal(MOVED)

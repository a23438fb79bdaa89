"""`deliver: commit` with no pull request: open or update one for the task, or with `split-by` one for each part."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import quote

from github import UnknownObjectException
from github.GitCommit import GitCommit
from github.PullRequest import PullRequest

from split_merge.github import trailers
from split_merge.github.client import Fault, GitHubClient
from split_merge.github.delivery import Published, Refusal, verified_changes
from split_merge.github.stamp import Stamp
from split_merge.github.trees import build_tree, check_committable
from split_merge.model.files import Change
from split_merge.model.markup import code, one_line, prose
from split_merge.model.result import FullResult
from split_merge.model.trigger import Trigger
from split_merge.model.values import fingerprint, first_few
from split_merge.render.edits import listed_edits
from split_merge.render.words import clipped, counted
from split_merge.results.parts import Part, parts_of

PREFIX = "split-merge/"
HELD = "The verified edits are in this pull request. Files listed as failed or skipped are not."
_TITLE_LENGTH = 250

MOST_NEW = 10
_MOST_NAMED = 100
# A pull request takes four writes, and GitHub asks for a second between writes.
_PAUSE_SECONDS = 4

Describe = Callable[[FullResult, tuple[str, ...]], str]
"""A pull request's description, from its result and from paragraphs about the delivery."""


def branch_for(task: str, base: str, default_branch: str | None, part: Part | None = None) -> str:
    name = re.sub(r"\.(?=\.|lock$|$)", "_", task)  # The dots that git allows in no ref.
    branch = PREFIX + (name if base == default_branch else f"{name}--{base}")
    # The hash tells apart labels with one slug, such as `a/b` and `a-b`.
    return f"{branch}--{part.slug}-{fingerprint(part.labels[0])[:6]}" if part else branch


class Migration:
    def __init__(self, client: GitHubClient, trigger: Trigger, stamp: Stamp, part: Part | None = None) -> None:
        if trigger.proposed or trigger.branch is None:
            raise Refusal("this event has neither a pull request nor a branch to open one against")
        if trigger.branch.startswith(PREFIX):
            raise Refusal("this run is on a branch of split-merge's own, and another pull request could loop")
        self._client, self._repository, self._stamp = client, client.repository, stamp
        self._base, self._part = trigger.branch, part
        self.branch = branch_for(stamp.task, trigger.branch, trigger.default_branch, part)

    def propose(
        self, changes: Sequence[Change], describe: Callable[[tuple[str, ...]], str], renames: int = 0
    ) -> Published:
        files = len(changes) - renames
        check_committable(changes)
        self._push(changes, files)
        contents = counted(files, "file")
        title = trailers.subject(self._stamp.task, files)
        if self._part:
            contents += f" for {code(self._part.title)}"
            title = clipped(f"{title} ({one_line(self._part.title)})", _TITLE_LENGTH)
        body = self._stamp.on(describe((HELD,)))
        try:
            pull = self._client.persist(lambda: self._open(title, body))
        except Fault as fault:
            return self._only_pushed(fault)
        return Published((f"**Proposed** in [pull request {pull.number}]({pull.html_url}): {contents}.",))

    def open_pulls(self) -> dict[str, PullRequest]:
        """Return the open pull requests from this branch and from the branches of its parts, by branch."""
        pulls = {}
        for pull in self._repository.get_pulls("open", base=self._base):
            head = pull.head
            if head.ref.startswith(self.branch) and head.repo and head.repo.full_name == self._client.job.repository:
                pulls[head.ref] = pull
        return pulls

    def _push(self, changes: Sequence[Change], files: int) -> None:
        client, head = self._client, self._stamp.head
        if old := client.persist(self._tip):
            client.persist(lambda: self._check_replaceable(old))
        parent = client.persist(lambda: self._repository.get_git_commit(head))
        tree = build_tree(client, parent, changes)
        if old and old.tree.sha == tree.sha and [commit.sha for commit in old.parents] == [head]:
            return
        message = trailers.message(self._stamp.task, files, client.job.run_url, tree=tree.sha)
        commit = client.persist(lambda: self._repository.create_git_commit(message, tree, [parent]))
        client.persist(lambda: self._move(old.sha if old else None, commit.sha))

    def _tip_id(self) -> str | None:
        try:
            return self._repository.get_git_ref(f"heads/{self.branch}").object.sha
        except UnknownObjectException:
            return None

    def _tip(self) -> GitCommit | None:
        tip = self._tip_id()
        return self._repository.get_git_commit(tip) if tip else None

    def _check_replaceable(self, tip: GitCommit) -> None:
        """Raise `Refusal` unless the branch holds only our own older proposal, or has been merged."""
        if trailers.is_untouched_proposal(tip.message, self._stamp.task, tip.tree.sha) and len(tip.parents) == 1:
            theirs, ours = tip.parents[0].sha, self._stamp.head
            if theirs != ours and self._repository.compare(theirs, ours).status == "behind":
                raise Refusal("a run on a newer commit has already updated the branch", [self.branch])
        elif not any(pull.merged_at and pull.head.sha == tip.sha for pull in self._pulls("closed")):
            raise Refusal(
                "someone else has committed to this branch, which must first be merged or deleted", [self.branch]
            )

    def _move(self, old: str | None, new: str) -> None:
        tip = self._tip_id()
        if tip == new:
            return
        if tip != old:
            raise Refusal("the branch moved while this run was publishing, so nothing was pushed", [self.branch])
        ref = f"refs/heads/{self.branch}"
        if old is None:
            self._repository.create_git_ref(ref, new)
            return
        # REST can only force blindly. This fails if anybody has pushed since we looked.
        update = {"name": ref, "beforeOid": old, "afterOid": new, "force": True}
        arguments = {"repositoryId": self._repository.node_id, "refUpdates": [update]}
        self._client.github.requester.graphql_named_mutation("updateRefs", arguments, "clientMutationId")

    def _pulls(self, state: str) -> list[PullRequest]:
        owner = self._client.job.repository.partition("/")[0]
        return self._repository.get_pulls(state, head=f"{owner}:{self.branch}", base=self._base).get_page(0)

    def _open(self, title: str, body: str) -> PullRequest:
        pull = next(iter(self._pulls("open")), None)
        if pull is None:
            return self._repository.create_pull(self._base, self.branch, title=title, body=body)
        # Without the marker, the description is a person's.
        if Stamp.of(pull.body) and pull.body != body:
            pull.edit(title=title, body=body)
        return pull

    def _only_pushed(self, fault: Fault) -> Published:
        link = f"{self._client.job.repository_url}/compare/{quote(self._base)}...{quote(self.branch)}?expand=1"
        cure = f" {fault.cure('pull-requests: write')}" if fault.denied else ""
        if fault.denied and fault.status != 401:
            cure += " Let Actions create pull requests in the repository's settings, too."
        return Published(
            (f"**Pushed** to {code(self.branch)}, but {prose(str(fault))}. [Open the pull request]({link}).{cure}",),
            (f"Pushed to {self.branch}, but its pull request was not opened or updated: {fault}.{cure}",),
        )


def propose(client: GitHubClient, trigger: Trigger, stamp: Stamp, full: FullResult, describe: Describe) -> Published:
    """Open or update the task's pull request, or with `split-by` a pull request for each part."""
    whole = Migration(client, trigger, stamp)
    if not full.result.config.split_by:
        return _send(whole, full, describe)
    if not all(file.part for file in full.result.edited):
        raise Refusal("the run ended before its edits were cut into parts")
    return _propose_parts(client, trigger, stamp, full, describe, client.persist(whole.open_pulls))


def _propose_parts(
    client: GitHubClient,
    trigger: Trigger,
    stamp: Stamp,
    full: FullResult,
    describe: Describe,
    open_pulls: dict[str, PullRequest],
) -> Published:
    """Propose each part. The pull requests of the parts are removed from `open_pulls`, so the rest are outdated."""
    published = Published()
    waiting: list[Part] = []
    tried_count = opened_count = 0
    rate_limited = False
    for part in parts_of(full):
        migration = Migration(client, trigger, stamp, part)
        is_new = open_pulls.pop(migration.branch, None) is None
        if rate_limited or (is_new and opened_count >= MOST_NEW):
            waiting.append(part)
            continue
        if tried_count:
            client.pace.sleep(_PAUSE_SECONDS)
        try:
            outcome = _send(migration, part.full, describe)
            if is_new:
                opened_count += 1
        except Refusal as refusal:
            outcome = _not_proposed(part, refusal.markdown, str(refusal))
        except Fault as fault:
            if fault.denied and not tried_count:
                raise
            outcome = _not_proposed(part, prose(str(fault)), str(fault))
            rate_limited = fault.retry_after is not None
        published = published.then(outcome)
        tried_count += 1

    outdated = [pull for pull in open_pulls.values() if _is_proposal_of(pull, stamp.task)]
    return published.then(_left_for_next_run(waiting)).then(_not_updated(outdated))


def _is_proposal_of(pull: PullRequest, task: str) -> bool:
    stamp = Stamp.of(pull.body)
    return stamp is not None and stamp.task == task


def _send(migration: Migration, full: FullResult, describe: Describe) -> Published:
    return migration.propose(verified_changes(full), partial(describe, full), len(full.result.renames))


def _not_proposed(part: Part, markdown: str, plain: str) -> Published:
    return Published(
        (f"**Not proposed** for {code(part.title)}, because {markdown}.",),
        (f"The part for {part.title} was not proposed, because {plain}.",),
    )


def _left_for_next_run(parts: Sequence[Part]) -> Published:
    if not parts:
        return Published()
    names = [f"{code(part.title)} ({counted(len(listed_edits(part.full.result)), 'file')})" for part in parts]
    why = f"a run opens at most {MOST_NEW} pull requests, and stops at GitHub's rate limit"
    return Published((f"**Left for the next run**, as {why}: {first_few(names, _MOST_NAMED)}.",))


def _not_updated(pulls: Sequence[PullRequest]) -> Published:
    if not pulls:
        return Published()
    links = first_few([f"[pull request {pull.number}]({pull.html_url})" for pull in pulls], _MOST_NAMED)
    return Published((f"**Not updated**, as this run has no such part: {links}. Close any that another now holds.",))

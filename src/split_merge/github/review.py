"""`deliver: suggest`: inline comments for whatever an earlier run has not said already."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from github.PullRequest import ReviewComment

from split_merge.github import threads
from split_merge.github.client import Fault, GitHubClient
from split_merge.github.conversation import Thread, edited_by_others, review_comments, thread_marker, threads_of
from split_merge.github.delivery import Published, Refusal, verified_changes
from split_merge.github.remarks import HOW_TO_DISMISS, Remark, remark_on_findings, suggest
from split_merge.model.markup import code, prose
from split_merge.model.result import FullResult
from split_merge.render.words import counted

WITHDRAWN = "Withdrawn: a later run no longer proposes this."
REMARKS_A_REQUEST = 30
"""A larger review can trip GitHub's limits on abuse."""


class InlineReview:
    def __init__(self, client: GitHubClient, number: int, head: str, task: str) -> None:
        self._client, self._number, self._head, self._task = client, number, head, task
        self._pull = client.repository.get_pull(number)
        self._refused: dict[str, str] = {}
        """GitHub's words, by the group of remarks that it would not take."""

    def of_edits(self, full: FullResult) -> Published:
        draft = suggest(full.result, verified_changes(full))
        # A file that failed this time keeps the suggestions that an earlier run verified.
        finished = {file.path for file in full.result.files if file.state in ("edited", "unchanged")}
        self._client.persist(lambda: self._post_suggestions(draft.remarks, finished))
        posted = [remark for remark in draft.remarks if remark.group not in self._refused]
        left_out = self._left_out("Not suggested, and so only in the patch", draft.left_out, draft.remarks, _path)
        if not posted:
            return left_out
        files = counted(len({remark.path for remark in posted}), "file")
        told = (
            f"**Suggested:** {counted(len(posted), 'edit')} to {files}. To take them, add them all to one batch "
            f"under [Files changed]({self._client.job.repository_url}/pull/{self._number}/files)."
        )
        return Published((told, *left_out.delivery), left_out.warnings)

    def of_findings(self, full: FullResult) -> Published:
        draft = remark_on_findings(full.result, self._client.job.repository_url)
        self._client.persist(lambda: self._post_findings(draft.remarks, full))
        return self._left_out("Not inline", draft.left_out, draft.remarks, _place)

    def _post_suggestions(self, remarks: list[Remark], finished: set[str]) -> None:
        standing = self._open_threads()
        # An outdated suggestion has no line and cannot be accepted, so it counts as never made.
        made = {(thread.key, thread.first.line) for thread in standing}
        self._post([remark for remark in remarks if (remark.key, remark.line) not in made])
        wanted = {(remark.key, remark.line) for remark in remarks if remark.group not in self._refused}
        # Accepted along with the new ones, any other would give bytes that nobody has verified.
        stale = (
            thread
            for thread in (self._open_threads() if self._refused else standing)
            if thread.first.line and thread.first.path in finished and (thread.key, thread.first.line) not in wanted
        )
        threads.close(self._client, self._number, dict.fromkeys(stale, WITHDRAWN))

    def _post_findings(self, remarks: list[Remark], full: FullResult) -> None:
        standing = self._open_threads()
        # Writing to one that someone else has edited would vouch for the finding's name in it.
        tampered = edited_by_others(self._client, [thread.first for thread in standing])
        standing = [thread for thread in standing if thread.first.id not in tampered]
        by_key = {thread.key: thread for thread in standing}
        self._post([remark for remark in remarks if remark.key not in by_key])
        for remark in remarks:
            if (thread := by_key.get(remark.key)) and thread.state != remark.state:
                threads.rewrite(self._client, thread, self._body(remark))
        commit = f"[`{self._head[:7]}`]({self._client.job.repository_url}/commit/{self._head})"
        bodies = {
            thread: f"{thread_marker(self._task, thread.key, threads.CLOSED)}{ending}\n\n{_as_history(thread)}"
            for thread, ending in threads.ended_threads(standing, full.result, commit)
        }
        threads.close(self._client, self._number, bodies)

    def _open_threads(self) -> list[Thread]:
        if self._client.repository.get_pull(self._number).head.sha != self._head:
            raise Refusal("the branch has moved since this run began")
        ours = threads_of(self._client, self._task, review_comments(self._client, self._number))
        return [thread for thread in ours if thread.state != threads.CLOSED]

    def _post(self, remarks: Sequence[Remark]) -> None:
        for start in range(0, len(remarks), REMARKS_A_REQUEST):
            groups = groupby(remarks[start : start + REMARKS_A_REQUEST], lambda remark: remark.group)
            self._post_groups([list(members) for group, members in groups if group not in self._refused])

    def _post_groups(self, groups: list[list[Remark]]) -> None:
        """One bad comment makes GitHub reject a whole review without naming it, so halve until it stands alone."""
        if not groups:
            return
        comments = [self._comment(remark) for group in groups for remark in group]
        body = f"From the split-merge task {code(self._task)}. Its comment on this pull request has the verdict."
        commit = self._client.repository.get_commit(self._head)
        try:
            self._client.once(lambda: self._pull.create_review(commit, body, "COMMENT", comments))
        except Fault as fault:
            if fault.status != 422:
                raise
            if len(groups) == 1:
                self._refused[groups[0][0].group] = str(fault)
                return
            self._post_groups(groups[: len(groups) // 2])
            self._post_groups(groups[len(groups) // 2 :])

    def _body(self, remark: Remark) -> str:
        return thread_marker(self._task, remark.key, remark.state) + remark.text

    def _comment(self, remark: Remark) -> ReviewComment:
        comment = ReviewComment(path=remark.path, body=self._body(remark), line=remark.line, side=remark.side)
        if remark.start_line < remark.line:
            comment.update({"start_line": remark.start_line, "start_side": remark.side})
        return comment

    def _left_out(
        self, heading: str, unsent: list[Refusal], sent: list[Remark], name: Callable[[Remark], str]
    ) -> Published:
        refusals = [*unsent, *self._refusals(sent, name)]
        reasons = "\n".join(f"- Because {refusal.markdown}" for refusal in refusals)
        warnings = (f"{heading}: {words}." for words in dict.fromkeys(self._refused.values()))
        return Published((f"**{heading}:**\n{reasons}",) if reasons else (), tuple(warnings))

    def _refusals(self, sent: list[Remark], name: Callable[[Remark], str]) -> Iterator[Refusal]:
        for words in dict.fromkeys(self._refused.values()):
            yield Refusal(prose(words), {name(remark) for remark in sent if self._refused.get(remark.group) == words})


def _as_history(thread: Thread) -> str:
    said = thread.text.removesuffix(HOW_TO_DISMISS).rstrip()
    return f"<details><summary>The finding</summary>\n\n{said}\n\n</details>"


def _path(remark: Remark) -> str:
    return remark.path


def _place(remark: Remark) -> str:
    return f"{remark.path}:{remark.line}"

"""`deliver: suggest`: one review, holding whatever an earlier run has not said already."""

import re
from collections.abc import Callable, Container

from github.PullRequest import PullRequest, ReviewComment
from github.PullRequestComment import PullRequestComment

from split_merge.github.client import Client, Fault
from split_merge.github.delivery import Published, Refusal, verified_changes
from split_merge.github.remarks import Draft, Remark, point_out, suggest
from split_merge.model.markup import code
from split_merge.model.result import FullResult
from split_merge.render.words import counted

_MARKER = re.compile(r"<!-- split-merge task=(\S+) remark=(\w+) -->")
WITHDRAWN = "Withdrawn: a later run no longer proposes this."


class Review:
    def __init__(self, client: Client, number: int, head: str, task: str) -> None:
        self._client, self._number, self._head, self._task = client, number, head, task

    def of_edits(self, full: FullResult) -> Published:
        changes = verified_changes(full)
        draft = suggest(full.result, changes)
        worked_on = {file.path for file in full.result.files if file.state != "skipped"}
        self._client.persist(lambda: self._post_suggestions(draft.remarks, worked_on))
        left_out = _left_out("Not suggested, and so only in the patch", draft)
        if not draft.remarks:
            return Published(left_out)
        files = counted(len({remark.path for remark in draft.remarks}), "file")
        told = (
            f"**Suggested:** {counted(len(draft.remarks), 'edit')} to {files}. To take them, add them all to one batch "
            f"under [Files changed]({self._client.job.repository_url}/pull/{self._number}/files)."
        )
        return Published((told, *left_out))

    def of_findings(self, full: FullResult) -> Published:
        draft = point_out(full.result)
        if not draft.remarks:
            return Published(_left_out("Not inline", draft))
        try:
            self._client.persist(lambda: self._post_findings(draft.remarks))
        except Fault as fault:
            # One bad comment rejects them all, unnamed. Removed lines have no hunk to be checked against, and are
            # elsewhere if GitHub has paired a rename differently.
            on_head = [remark for remark in draft.remarks if remark.side == "RIGHT"]
            if fault.status != 422 or len(on_head) in (0, len(draft.remarks)):
                raise
            self._client.persist(lambda: self._post_findings(on_head))
            removed = (f"{remark.path}:{remark.line}" for remark in draft.remarks if remark.side == "LEFT")
            draft = Draft(on_head, [*draft.left_out, Refusal("GitHub refused a comment on removed lines", removed)])
        told = f"**Inline:** {counted(len(draft.remarks), 'finding')}."
        return Published((told, *_left_out("Not inline", draft)))

    def _post_suggestions(self, remarks: list[Remark], worked_on: Container[str]) -> None:
        pull = self._pull()
        # An outdated suggestion has no line and cannot be accepted, so it counts as never made.
        standing = [(key, comment) for key, comment in self._ours(pull) if comment.line is not None]
        made = {(key, comment.line) for key, comment in standing}
        self._post(pull, remarks, lambda remark: (remark.key, remark.line) in made)
        wanted = {(remark.key, remark.line) for remark in remarks}
        for key, comment in standing:
            # Accepted along with the new ones, it would give bytes that nobody has verified.
            if comment.path in worked_on and (key, comment.line) not in wanted:
                comment.edit(WITHDRAWN)

    def _post_findings(self, remarks: list[Remark]) -> None:
        pull = self._pull()
        made = {key for key, _ in self._ours(pull)}
        self._post(pull, remarks, lambda remark: remark.key in made)

    def _pull(self) -> PullRequest:
        pull = self._client.repository.get_pull(self._number)
        if pull.head.sha != self._head:
            raise Refusal("the branch has moved since this run began")
        return pull

    def _ours(self, pull: PullRequest) -> list[tuple[str, PullRequestComment]]:
        return [
            (marker[2], comment)
            for comment in pull.get_review_comments()
            if (marker := _MARKER.match(comment.body)) and marker[1] == self._task and self._client.is_us(comment.user)
        ]

    def _post(self, pull: PullRequest, remarks: list[Remark], made: Callable[[Remark], bool]) -> None:
        if comments := [self._comment(remark) for remark in remarks if not made(remark)]:
            body = f"From the split-merge task {code(self._task)}. Its comment on this pull request has the verdict."
            pull.create_review(self._client.repository.get_commit(self._head), body, "COMMENT", comments)

    def _comment(self, remark: Remark) -> ReviewComment:
        body = f"<!-- split-merge task={self._task} remark={remark.key} -->\n\n{remark.text}"
        comment = ReviewComment(path=remark.path, body=body, line=remark.line, side=remark.side)
        if remark.start_line < remark.line:
            comment.update({"start_line": remark.start_line, "start_side": remark.side})
        return comment


def _left_out(heading: str, draft: Draft) -> tuple[str, ...]:
    reasons = "\n".join(f"- Because {refusal.markdown}" for refusal in draft.left_out)
    return (f"**{heading}:**\n{reasons}",) if reasons else ()

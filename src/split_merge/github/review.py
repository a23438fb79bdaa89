"""`deliver: suggest`: inline comments for whatever an earlier run has not said already."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import groupby

from github.PullRequest import ReviewComment

from split_merge.github import threads
from split_merge.github.client import Fault, GitHubClient
from split_merge.github.conversation import Conversation, Thread, edited_by_others, is_part_of_fix, thread_marker
from split_merge.github.delivery import Published, Refusal, verified_changes
from split_merge.github.finding_remarks import FindingRemarks, answer_text, closing_texts
from split_merge.github.remarks import Draft, Remark, suggest
from split_merge.model.markup import code, prose
from split_merge.model.result import FullResult, Result
from split_merge.render.words import counted

WITHDRAWN = "Withdrawn: a later run no longer proposes this."
REMARKS_A_REQUEST = 30
"""A larger review can trip GitHub's limits on abuse."""


class InlineReview:
    def __init__(self, client: GitHubClient, number: int, head: str, task: str) -> None:
        self._client = client
        self._number = number
        self._head = head
        self._task = task
        self._pull = client.repository.get_pull(number)
        self._refused: dict[str, str] = {}
        """GitHub's error message for each group of remarks that GitHub refused."""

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
        note = (
            f"**Suggested:** {counted(len(posted), 'edit')} to {files}. To take them, add them all to one batch "
            f"under [Files changed]({self._client.job.repository_url}/pull/{self._number}/files)."
        )
        return Published((note, *left_out.delivery), left_out.warnings)

    def of_findings(self, remarks: FindingRemarks, *, waiting: Collection[str] = ()) -> Published:
        """Bring the threads into line with the records. The findings named in `waiting` are left as they are."""
        draft = self._client.persist(lambda: self._post_findings(remarks, waiting))
        left_out = self._left_out("Not inline", draft.left_out, draft.remarks, _place)
        return left_out.then(self.links())

    def links(self) -> Published:
        """Look up the addresses of the findings' open threads."""
        ours = self._client.persist(lambda: _open(Conversation(self._client, self._number).threads(self._task)))
        return Published(threads={thread.key: thread.first.html_url for thread in ours if thread.first.html_url})

    def _post_suggestions(self, remarks: list[Remark], finished: set[str]) -> None:
        open_threads = _open(self._threads())
        self._post(_not_yet_suggested(remarks, open_threads))
        if self._refused:
            open_threads = _open(self._threads())
        self._withdraw([thread for thread in open_threads if thread.first.path in finished], remarks)

    def _post_findings(self, remarks: FindingRemarks, waiting: Collection[str]) -> Draft:
        result = remarks.full.result
        all_threads = self._threads()
        writable = self._writable(all_threads, waiting)
        fix_threads = [thread for thread in writable if thread.is_part_of_fix]
        finding_threads = {thread.key: thread for thread in writable if not thread.is_part_of_fix}

        draft = remarks.draft(finding_threads)
        on_fixes = [remark for remark in draft.remarks if is_part_of_fix(remark.state)]
        on_findings = [remark for remark in draft.remarks if not is_part_of_fix(remark.state)]
        on_findings = [remark for remark in on_findings if remark.key not in waiting]
        new = [remark for remark in on_findings if remark.key not in finding_threads]

        self._post(new + _not_yet_suggested(on_fixes, fix_threads))
        self._rewrite_outdated(finding_threads, on_findings)
        self._withdraw(fix_threads, on_fixes)
        self._answer(all_threads, result)
        self._close_ended(list(finding_threads.values()), result)
        return draft

    def _writable(self, all_threads: Sequence[Thread], waiting: Collection[str]) -> list[Thread]:
        """Return the open threads that this run may write to."""
        open_threads = _open(all_threads)
        # Writing to a thread that someone else has edited would vouch for the finding's name in it.
        tampered = edited_by_others(self._client, [thread.first for thread in open_threads])
        return [thread for thread in open_threads if thread.first.id not in tampered and thread.finding not in waiting]

    def _rewrite_outdated(self, finding_threads: Mapping[str, Thread], remarks: Sequence[Remark]) -> None:
        for remark in remarks:
            thread = finding_threads.get(remark.key)
            if thread and thread.state != remark.state:
                threads.rewrite(self._client, thread, self._body(remark))

    def _close_ended(self, finding_threads: Sequence[Thread], result: Result) -> None:
        bodies = {}
        for thread, text in closing_texts(finding_threads, result, self._client.job.repository_url):
            bodies[thread] = thread_marker(self._task, thread.key, threads.CLOSED) + text
        threads.close(self._client, self._number, bodies)

    def _answer(self, ours: Sequence[Thread], result: Result) -> None:
        records = {record.name: record for record in result.records.findings} if result.records else {}
        for thread in ours:
            if record := records.get(thread.finding):
                for answer in record.answers:
                    threads.answer(self._client, self._number, thread, answer.to, answer_text(answer, record))

    def _withdraw(self, suggested: Sequence[Thread], remarks: Sequence[Remark]) -> None:
        """Withdraw each suggestion that is not among `remarks`. Taking both would give bytes that nobody verified."""
        wanted = {(remark.key, remark.line) for remark in remarks if remark.group not in self._refused}
        stale = [thread for thread in suggested if thread.first.line and (thread.key, thread.first.line) not in wanted]
        threads.close(self._client, self._number, dict.fromkeys(stale, WITHDRAWN))

    def _threads(self) -> list[Thread]:
        conversation = Conversation(self._client, self._number)
        if conversation.pull.head.sha != self._head:
            raise Refusal("the branch has moved since this run began")
        return conversation.threads(self._task)

    def _post(self, remarks: Sequence[Remark]) -> None:
        order = list(dict.fromkeys(remark.group for remark in remarks))
        remarks = sorted(remarks, key=lambda remark: order.index(remark.group))
        for start in range(0, len(remarks), REMARKS_A_REQUEST):
            groups = groupby(remarks[start : start + REMARKS_A_REQUEST], lambda remark: remark.group)
            self._post_groups([list(members) for group, members in groups if group not in self._refused])

    def _post_groups(self, groups: list[list[Remark]]) -> None:
        """Post a review. GitHub rejects all of it for one bad comment and does not say which, so bisect on failure."""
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


def _open(ours: Sequence[Thread]) -> list[Thread]:
    return [thread for thread in ours if thread.state != threads.CLOSED]


def _not_yet_suggested(remarks: Sequence[Remark], open_threads: Sequence[Thread]) -> list[Remark]:
    """Leave out the remarks that have a thread. An outdated thread has no line to accept, and so does not count."""
    made = {(thread.key, thread.first.line) for thread in open_threads}
    return [remark for remark in remarks if (remark.key, remark.line) not in made]


def _path(remark: Remark) -> str:
    return remark.path


def _place(remark: Remark) -> str:
    return f"{remark.path}:{remark.line}"

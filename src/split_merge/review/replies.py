"""Choosing which replies in a finding's thread the judge reads, and how many it answers.

A reply from a writer, who is someone with write access, is evidence in the finding's ruling. So it can end the finding,
and the finding comes back if the reply is deleted. A reply from a non-writer goes to the judge in a separate request,
whose answer is posted and changes nothing. So a non-writer's reply is never in the request that decides the gate.
"""

from collections.abc import Iterable, Mapping, Sequence

from split_merge.model.record import Answer, Record, Reply, replies_digest

MOST_FROM_WRITERS = 5
"""How many replies from writers the judge reads for one finding."""
_MOST_NON_WRITER_ANSWERS_PER_FINDING = 2
_MOST_NON_WRITER_ANSWERS_IN_ALL = 10
_REPLY_CHARACTERS = 2000
_ANSWER_CHARACTERS = 600


class Threads:
    """The replies on a pull request, by finding."""

    def __init__(self, replies: Iterable[Reply], *, judge_reads_replies: bool) -> None:
        self._judge_reads_replies = judge_reads_replies
        self._by_finding: dict[str, list[Reply]] = {}
        for reply in sorted(replies, key=lambda reply: reply.id):
            self._by_finding.setdefault(reply.finding, []).append(reply)

    def digest(self, record: Record) -> str:
        return replies_digest(self._replies_to(record))

    def evidence(self, record: Record) -> list[Reply]:
        """Return the replies that count in a finding's ruling."""
        if not self._judge_reads_replies:
            return []
        return self._from_writers(record)[:MOST_FROM_WRITERS]

    def is_over_limit(self, record: Record) -> bool:
        """Whether writers have replied to a finding more often than the judge reads."""
        return self._judge_reads_replies and len(self._from_writers(record)) > MOST_FROM_WRITERS

    def to_answer(self, open_records: Iterable[Record], *, all_records: Iterable[Record]) -> dict[str, list[Reply]]:
        """Choose the non-writers' replies that the judge is to answer, and return them by the finding's name."""
        if not self._judge_reads_replies:
            return {}
        answers_left = _MOST_NON_WRITER_ANSWERS_IN_ALL - sum(map(self._count_non_writer_answers, all_records))
        chosen: dict[str, list[Reply]] = {}
        for record in open_records:
            if len(chosen) >= answers_left:
                break
            waiting = [reply for reply in unanswered(self._replies_to(record), record) if not reply.may_end]
            if waiting and self._count_non_writer_answers(record) < _MOST_NON_WRITER_ANSWERS_PER_FINDING:
                chosen[record.name] = waiting[-_MOST_NON_WRITER_ANSWERS_PER_FINDING:]
        return chosen

    def _count_non_writer_answers(self, record: Record) -> int:
        """Count the answers to non-writers. The answer to a deleted reply counts, so deleting gains nothing."""
        from_writers = {reply.id for reply in self._from_writers(record)}
        return sum(answer.to not in from_writers for answer in record.answers)

    def _from_writers(self, record: Record) -> list[Reply]:
        return [reply for reply in self._replies_to(record) if reply.may_end]

    def _replies_to(self, record: Record) -> list[Reply]:
        return self._by_finding.get(record.name, [])


def unanswered(replies: Iterable[Reply], record: Record) -> list[Reply]:
    """Return the replies that are newer than the last reply that the judge answered."""
    last_answered = max((answer.to for answer in record.answers), default=0)
    return [reply for reply in replies if reply.id > last_answered]


def format_for_judge(replies: Iterable[Reply]) -> list[Mapping[str, object]]:
    return [{"by": reply.by, "maintainer": reply.may_end, "text": reply.text[:_REPLY_CHARACTERS]} for reply in replies]


def answer_to(replies: Sequence[Reply], reason: str, *, upheld: bool) -> Answer:
    """Make one answer to several replies, from the reason of a ruling."""
    text = reason
    if len(text) > _ANSWER_CHARACTERS:
        text = f"{text[: _ANSWER_CHARACTERS - 1]}…"
    return Answer(to=replies[-1].id, text=text, agrees=not upheld)

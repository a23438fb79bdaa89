"""Which replies in a finding's thread the judge hears, and how many it answers.

A reply from someone with write access is evidence in the finding's ruling, so it can end the finding, and the finding
comes back if the reply is deleted. Anyone else's reply is put to the judge as a question apart, whose answer is posted
and changes nothing. So no text of a stranger's reply is ever in the request that decides the gate.
"""

from collections.abc import Iterable, Mapping, Sequence

from split_merge.model.record import Answer, Record, Reply, replies_digest

MOST_FROM_WRITERS = 5
"""How many replies from people with write access the judge hears of one finding."""
_MOST_ANSWERS_TO_OTHERS = 2
_MOST_ANSWERS_TO_OTHERS_IN_ALL = 10
_REPLY_CHARACTERS = 2000
_ANSWER_CHARACTERS = 600


class Threads:
    def __init__(self, replies: Iterable[Reply], *, heard: bool) -> None:
        """`heard` says whether the judge is a model. No other judge is given replies."""
        self._heard = heard
        self._by_finding: dict[str, list[Reply]] = {}
        for reply in sorted(replies, key=lambda reply: reply.id):
            self._by_finding.setdefault(reply.finding, []).append(reply)

    def digest(self, record: Record) -> str:
        return replies_digest(self._of(record))

    def evidence(self, record: Record) -> list[Reply]:
        """Return the replies that count in a finding's ruling."""
        return self._from_writers(record)[:MOST_FROM_WRITERS] if self._heard else []

    def is_over_limit(self, record: Record) -> bool:
        return self._heard and len(self._from_writers(record)) > MOST_FROM_WRITERS

    def questions(self, records: Sequence[Record], among: Iterable[Record]) -> dict[str, list[Reply]]:
        """Return by name the replies from people without write access that are to be answered `among` these records."""
        if not self._heard:
            return {}
        left = _MOST_ANSWERS_TO_OTHERS_IN_ALL - sum(map(self._answers_to_others, records))
        questions: dict[str, list[Reply]] = {}
        for record in among:
            waiting = [reply for reply in unanswered(self._of(record), record) if not reply.may_end]
            if waiting and len(questions) < left and self._answers_to_others(record) < _MOST_ANSWERS_TO_OTHERS:
                questions[record.name] = waiting[-_MOST_ANSWERS_TO_OTHERS:]
        return questions

    def _answers_to_others(self, record: Record) -> int:
        """Count the answers to anyone but a writer. One whose reply was deleted counts, so deleting buys no more."""
        from_writers = {reply.id for reply in self._from_writers(record)}
        return sum(answer.to not in from_writers for answer in record.answers)

    def _from_writers(self, record: Record) -> list[Reply]:
        return [reply for reply in self._of(record) if reply.may_end]

    def _of(self, record: Record) -> list[Reply]:
        return self._by_finding.get(record.name, [])


def unanswered(replies: Iterable[Reply], record: Record) -> list[Reply]:
    newest = max((answer.to for answer in record.answers), default=0)
    return [reply for reply in replies if reply.id > newest]


def format_for_judge(replies: Iterable[Reply]) -> list[Mapping[str, object]]:
    return [{"by": one.by, "maintainer": one.may_end, "text": one.text[:_REPLY_CHARACTERS]} for one in replies]


def answer_to(replies: Sequence[Reply], reason: str, *, upheld: bool) -> Answer:
    text = reason if len(reason) <= _ANSWER_CHARACTERS else f"{reason[: _ANSWER_CHARACTERS - 1]}…"
    return Answer(to=replies[-1].id, text=text, agrees=not upheld)

"""Reading which earlier changes a commit's message blames.

People have many wordings, so this is generous. Tracing the lines of the fix then leaves out most false matches.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+(?![0-9a-f]{7})|\n\s*\n|\n(?=\s*[A-Z*-])")
_BLAMES = re.compile(
    r"(?i)\b(regress\w*|revert\w*|broke|broken|breaks|breakage|caused|culprit|bisect\w*|fallout|fixups?|backs? out"
    r"|roll(s|ed)? ?back|undo(es)?)\b"
    r"|\bfix(es|ing)?\b:?(\s+(for|of|up))?(\s+commit)?\s+[`\[(]?(\S+/commit/)?[0-9a-f]{7}"
)
# These also introduce a tidy-up or a plain reference, so they count only in a message that speaks of a defect.
_MAY_BLAME = re.compile(r"(?i)\b(follow[- ]?up|introduc\w+|since|due to|added (in|by)|bugs?|mistake|oversight)\b")
_DEFECT = re.compile(
    r"(?i)\b(fix\w*|bugs?|regress\w*|crash\w*|leak\w*|broke\w*|wrong\w*|incorrect\w*|mistake\w*|reported-by)\b"
)
_COMMIT = re.compile(r"(?<![\w#@.-])[0-9a-f]{7,64}(?![\w@-])")
_PULL_REQUEST = re.compile(r"(?i)(?:(?<![\w/&])#|/pull/|\b(?:PR|pull request) )(\d+)\b")
_REVERTED_SUBJECT = re.compile(r'Revert "(.+)"')
_OWN_NUMBER = re.compile(r"\A[^\n]*\(#(\d+)\)$|\AMerge pull request #(\d+)|^Closes #(\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Blamed:
    """What a message names as the cause."""

    commit_ids: list[str]
    """As written, so perhaps abbreviated, or no commit at all."""
    pull_requests: list[str]
    subjects: list[str]


def find_blamed(message: str) -> Blamed:
    speaks_of_defect = _DEFECT.search(message)
    commit_ids, pull_requests = [], []
    for sentence in _SENTENCE_END.split(message):
        if _BLAMES.search(sentence) or (speaks_of_defect and _MAY_BLAME.search(sentence)):
            commit_ids += _COMMIT.findall(sentence)
            pull_requests += _PULL_REQUEST.findall(sentence)
    own = _own_numbers(message)
    reverted = _REVERTED_SUBJECT.match(message)
    return Blamed(
        commit_ids, [number for number in pull_requests if number not in own], [reverted[1]] if reverted else []
    )


def is_revert(message: str) -> bool:
    return bool(re.match(r'(?i)revert\b(?! "revert\b)', message))


class CommitIndex:
    """Finds the commit that landed a pull request, or that has a subject."""

    def __init__(self, log: Iterable[tuple[str, str]]) -> None:
        """`log` is each commit with its message, newest first."""
        self._by_number: dict[str, str] = {}
        self._by_subject: dict[str, str | None] = {}
        for commit, message in log:
            for number in _own_numbers(message):
                self._by_number[number] = commit
            subject = message.partition("\n")[0]
            # A subject that two commits have names neither.
            self._by_subject[subject] = None if subject in self._by_subject else commit

    def find(self, blamed: Blamed) -> list[str]:
        """The commits of the blamed pull requests and subjects. A number that is an issue's has none."""
        found = [*map(self._by_number.get, blamed.pull_requests), *map(self._by_subject.get, blamed.subjects)]
        return [commit for commit in found if commit]


def _own_numbers(message: str) -> set[str]:
    """The numbers under which a commit was merged."""
    return {"".join(groups) for groups in _OWN_NUMBER.findall(message)}

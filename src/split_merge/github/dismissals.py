"""Finds `/split-merge dismiss` in a comment, and tells a person who gives the command from one who only mentions it.

These give it:

    /split-merge dismiss It is a fixture.
    Thanks! /split-merge dismiss It is a fixture.
    `/split-merge dismiss It is a fixture.`

A command in a quotation is passed over. One inside a sentence, or shown as an example, is found but is not `given`.
"""

import re
from dataclasses import dataclass

_COMMAND = re.compile(r"(?i)(?P<ticks>`*)[ \t]*/split-merge[ \t]+dismiss\b:?")
_NAME = re.compile(r"`?([0-9a-f]{16})\b`?[:,]?")
_PLACEHOLDER = re.compile(r"\W*(NAME\W+)?REASON\W*")
_QUOTED = re.compile(r"(?ims)^[ \t]*>[^\n]*|<blockquote\b.*?(?:</blockquote>|\Z)|<!--.*?(?:-->|\Z)")
_FENCE = re.compile(r"(?m)^[ \t]*(?:`{3,}[^`\n]*|~{3,}[^\n]*)$")
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?]\Z")
# What follows a command in backticks when the sentence is about the command: "`/split-merge dismiss` is not working".
_TALK_ABOUT_IT = re.compile(
    r"\s*(?:\?|(?:is|was|does|did|has|would|should|could|will|won|can|cannot|might|seems|needs|takes|works|requires|"
    r"only|lets|command|if|to)(?:n?['\u2019]t)?\b)"
)


@dataclass(frozen=True)
class Command:
    name: str | None
    """The finding that it names. In a finding's thread it need name none."""
    reason: str
    given: bool
    """False if the comment only mentions it."""


def commands_in(body: str) -> list[Command]:
    text = _QUOTED.sub("", body.replace("\r\n", "\n"))
    found = list(_COMMAND.finditer(text))
    ends = [*(later.start() for later in found[1:]), len(text)]
    return [_command(text[: one.start()], one["ticks"], text[one.end() : end]) for one, end in zip(found, ends)]  # noqa: B905


def _command(before: str, ticks: str, after: str) -> Command:
    fences = list(_FENCE.finditer(before))
    if len(fences) % 2:
        # "Do not write this", followed by a block of code, shows an example.
        introduction = before[: fences[-1].start()].rstrip()
        given = _starts_line(before) and (not introduction or bool(_SENTENCE_END.search(introduction)))
        words = _FENCE.sub("", after)
    elif ticks:
        inside, _, outside = after.partition(ticks)
        given = _starts_sentence(before) and not before.rstrip().endswith(":") and not _TALK_ABOUT_IT.match(outside)
        words = inside + outside
    else:
        given = _starts_sentence(before)
        words = after

    words = words.strip()
    named = _NAME.match(words)
    reason = words[named.end() if named else 0 :].strip().lstrip(":").strip()
    if _PLACEHOLDER.fullmatch(reason) or not re.search(r"\w", reason):
        reason = ""
    return Command(named[1] if named else None, reason, given)


def _starts_line(before: str) -> bool:
    return not before.rpartition("\n")[2].strip()


def _starts_sentence(before: str) -> bool:
    return _starts_line(before) or bool(_SENTENCE_END.search(before.rstrip()))

"""Finds `/split-merge dismiss` in a comment, and tells a person who gives the command from one who only mentions it.

These give it:

    /split-merge dismiss It is a fixture.
    Thanks! /split-merge dismiss It is a fixture.
    `/split-merge dismiss It is a fixture.`

A command in a quotation is passed over. One inside a sentence, or shown as an example, is found but is not `given`.
"""

import re
from dataclasses import dataclass
from itertools import zip_longest

_COMMAND = re.compile(r"(?i)(?P<ticks>`*)[ \t]*/split-merge[ \t]+dismiss\b:?")
_NAME = re.compile(r"`?([0-9a-f]{16})\b`?[:,]?")
_PLACEHOLDER = re.compile(r"\W*(NAME\W+)?REASON\W*")
_QUOTED = re.compile(r"(?ims)^[ \t]*>[^\n]*|<blockquote\b.*?(?:</blockquote>|\Z)|<!--.*?(?:-->|\Z)")
_FENCE = re.compile(r"(?m)^[ \t]*(?:`{3,}[^`\n]*|~{3,}[^\n]*)$")
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?]\Z")
# A sentence that goes on after a command in backticks is about the command: "`/split-merge dismiss` ends a finding".
# Only these few openings are taken for a reason, since a wrong guess would dismiss the finding.
_OPENS_A_REASON = re.compile(
    r"(?:an?|the|(?:this|that|it)(?: is|['\u2019]s)|we|our|not|false|because|since|as|thanks)\b"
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
    commands = []
    for match, following in zip_longest(found, found[1:]):
        end = following.start() if following else len(text)
        commands.append(_command(text[: match.start()], match["ticks"], text[match.end() : end]))
    return commands


def _command(before: str, ticks: str, after: str) -> Command:
    fences = list(_FENCE.finditer(before))
    if len(fences) % 2:
        # "Do not write this", followed by a block of code, shows an example.
        introduction = before[: fences[-1].start()].rstrip()
        given = _starts_line(before) and (not introduction or bool(_SENTENCE_END.search(introduction)))
        words = _FENCE.sub("", after)
    elif ticks:
        inside, _, outside = after.partition(ticks)
        given = _starts_sentence(before) and not before.rstrip().endswith(":") and not _talks_about_it(outside)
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


def _talks_about_it(after_backticks: str) -> bool:
    rest = after_backticks.partition("\n")[0].lstrip(" \t,")
    return rest.startswith("?") or (rest[:1].islower() and not _OPENS_A_REASON.match(rest))


def _starts_line(before: str) -> bool:
    return not before.rpartition("\n")[2].strip()


def _starts_sentence(before: str) -> bool:
    return _starts_line(before) or bool(_SENTENCE_END.search(before.rstrip()))

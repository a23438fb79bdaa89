"""Finding the `split-merge: ignore[TASK] REASON` comment that covers a place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from split_merge.model.finding import WaiverRefusal
from split_merge.model.task import WhoMayWaive
from split_merge.review.locate import Document, Documents, Place, squeeze

_COMMENT_END = re.compile(r"\s*(\*/|-->|#\}|\*\))\s*\}?$")
_WORD_END = re.compile(r"\s|$")
_REASON_CHARACTERS = 300
_LONGEST_PATH = 4096


@dataclass(frozen=True)
class WaiverComment:
    reason: str
    new: bool
    """The change under review wrote the comment, or wrote the code that the comment covers."""

    def refusal(self, policy: WhoMayWaive, *, author_may_write: bool) -> WaiverRefusal | None:
        """Return why the comment does not count, or None if it counts."""
        if self.new and policy == "reviewers":
            return "reviewers_only"
        if self.new and policy == "writers" and not author_may_write:
            return "no_write_access"
        if self.reason.strip("`<>[]. ") == "REASON":
            return "placeholder"
        return None


class Waivers:
    """The waivers of one task in the reviewed files."""

    def __init__(self, task: str, documents: Documents) -> None:
        self._marker = rf"split-merge:[ \t]*ignore\[[ \t]*{re.escape(task)}[ \t]*\]"
        self._documents = documents

    def covering(self, path: str, place: Place) -> WaiverComment | None:
        """Return the waiver on a place's line or on the line above. An old waiver is preferred to a new one."""
        if not place.head_line:
            return self._for_deleted_files.get(path)
        comments = []
        for number in (place.head_line, place.head_line - 1):
            if comment := self._on_line(number, place, self._documents[path]):
                comments.append(comment)
        return min(comments, key=lambda comment: comment.new, default=None)

    def _on_line(self, number: int, place: Place, document: Document) -> WaiverComment | None:
        """Return the waiver on line `number` of the head, if that line has a waiver that applies to `place`."""
        if number < 1:
            return None
        line = document.lines[number - 1]
        match = re.search(f"{self._marker}(.*)", line)
        if not match:
            return None

        line_is_touched = document.is_touched(range(number, number + 1))
        is_alone_on_line = re.match(rf"\W*{self._marker}", line)
        # A waiver after code covers that code. It covers removed code only if it was added along with the removal.
        is_for_this_code = line_is_touched if place.removed else number == place.line
        if not (is_alone_on_line or is_for_this_code):
            return None

        # An old waiver above new code counts as new, since nobody has approved it for that code.
        if document.source.diff is not None:
            is_new = line_is_touched or place.touched
        else:
            is_new = _base_lacks(document, document.lines[number - 1 : place.line])
        return WaiverComment(_clean_reason(match[1]), is_new)

    @cached_property
    def _for_deleted_files(self) -> dict[str, WaiverComment]:
        """The waivers of deleted files, by path. Such a waiver is in any other reviewed file, and names the path."""
        sources = self._documents.sources
        deleted = {path for path, source in sources.items() if not source.blob}
        comments: dict[str, WaiverComment] = {}
        for path, source in sources.items():
            if b"split-merge:" not in source.content:
                continue
            old_lines = set(map(squeeze, self._documents[path].base_lines))
            for line in source.content.decode(errors="surrogateescape").split("\n"):
                for named_path, reason in self._possible_paths_and_reasons(line):
                    if named_path in deleted:
                        comments[named_path] = WaiverComment(_clean_reason(reason), new=squeeze(line) not in old_lines)
        return comments

    def _possible_paths_and_reasons(self, line: str) -> Iterator[tuple[str, str]]:
        """Split the text after each marker at every space, since a path may have spaces in it."""
        for text in re.findall(rf"{self._marker}[ \t]+(?=(.*))", line):
            for word_end in _WORD_END.finditer(text[:_LONGEST_PATH]):
                yield text[: word_end.start()], text[word_end.start() :]


def _base_lacks(document: Document, lines: list[str]) -> bool:
    """Whether the base's version of a file lacks a run of lines. False if the base's version was not read."""
    if not document.source.base:
        return False
    return "\n".join(["", *lines, ""]) not in "\n".join(["", *document.base_lines, ""])


def _clean_reason(text: str) -> str:
    return _COMMENT_END.sub("", text.strip()).strip(" \t:-")[:_REASON_CHARACTERS]

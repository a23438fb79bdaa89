"""Finding the `split-merge: ignore[task]` comment that covers a place."""

import re
from dataclasses import dataclass
from functools import cached_property

from split_merge.model.finding import WaiverRefusal
from split_merge.model.task import WhoMayWaive
from split_merge.review.locate import Document, Documents, Place, squeeze


@dataclass(frozen=True)
class Mark:
    reason: str
    new: bool
    """The change under review wrote it, or wrote the code that it covers."""

    def refusal(self, policy: WhoMayWaive, *, author_may_write: bool) -> WaiverRefusal | None:
        """Say why the mark does not count, if it does not."""
        if self.new and policy == "reviewers":
            return "reviewers_only"
        if self.new and policy == "writers" and not author_may_write:
            return "no_write_access"
        return "placeholder" if self.reason.strip("`<>[]. ") == "REASON" else None


class Waivers:
    def __init__(self, task: str, documents: Documents) -> None:
        self._mark = rf"split-merge:[ \t]*ignore\[[ \t]*{re.escape(task)}[ \t]*\]"
        self._documents = documents

    def covering(self, path: str, place: Place) -> Mark | None:
        if not place.head_line:
            return self._for_deleted_files.get(path)
        document = self._documents[path]
        marks = (self._on_line(number, place, document) for number in (place.head_line, place.head_line - 1) if number)
        return min(filter(None, marks), key=lambda mark: mark.new, default=None)

    def _on_line(self, number: int, place: Place, document: Document) -> Mark | None:
        line = document.lines[number - 1]
        if not (found := re.search(f"{self._mark}(.*)", line)):
            return None
        touched = document.is_touched(range(number, number + 1))
        # A waiver at the end of a line of code was written for that code, unless it came with this very removal.
        meant = touched if place.removed else number == place.line
        if not (meant or re.match(rf"\W*{self._mark}", line)):
            return None
        # An old waiver does not vouch for new code below it.
        if document.source.diff is not None:
            return Mark(_reason(found[1]), touched or place.touched)
        covered = "\n".join(["", *document.lines[number - 1 : place.line], ""])
        is_new = bool(document.source.base) and covered not in "\n".join(["", *document.base_lines, ""])
        return Mark(_reason(found[1]), is_new)

    @cached_property
    def _for_deleted_files(self) -> dict[str, Mark]:
        """A deleted file has no line to write on, so its waiver names it from any other reviewed file."""
        deleted = {path for path, source in self._documents.sources.items() if not source.blob}
        naming = re.compile(rf"{self._mark}[ \t]+(?=(.*))")
        marks: dict[str, Mark] = {}
        for path, source in self._documents.sources.items():
            if b"split-merge:" not in source.content:
                continue
            old_lines = set(map(squeeze, self._documents[path].base_lines))
            for line in source.content.decode(errors="surrogateescape").split("\n"):
                for rest in naming.findall(line):
                    for end in (space.start() for space in re.finditer(r"\s|$", rest[:4096])):
                        if rest[:end] in deleted:
                            marks[rest[:end]] = Mark(_reason(rest[end:]), squeeze(line) not in old_lines)
        return marks


def _reason(rest: str) -> str:
    return re.sub(r"\s*(\*/|-->|#\}|\*\))\s*\}?$", "", rest.strip()).strip(" \t:-")[:300]

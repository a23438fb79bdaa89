"""Reading what a `find` command prints: the places still to do, or why its list cannot be believed."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from split_merge.edit.output import Complaint, Reader, crashed, cut_short, plain
from split_merge.model.diff import Touched
from split_merge.model.files import Blob, Source, lines_of
from split_merge.process.child import Finished

SETTINGS = re.compile(r"(\.(toml|cfg|ini|json|ya?ml)|rc|\.config\.\w+)$")
_TROUBLE = re.compile(r"(?im)^(\S+: )?(fatal|error)\b|: (No such file or directory|Permission denied|not found)")
_BROKEN = "Make it run to its end, and print each place as `path:line: message`"


def why_broken(
    command: Sequence[str],
    finished: Finished,
    root: str,
    reader: Reader,
    selected: Collection[str],
    tracked: Collection[str],
) -> str | None:
    """Say what to do about a tool that broke or left places out.

    The exit status alone cannot tell: linters fail when they find something, and grep when it finds nothing.
    """
    listed, errors = plain(finished.stdout, root), plain(finished.stderr, root)
    if cut := cut_short(f"{listed}\n{errors}", command):
        return cut.rstrip(".")
    named = {place.path for place in _places(listed, errors, reader)}
    unclear = tuple(f"/{name}" for name in named if name not in selected and name not in tracked)
    if unclear and any(path.endswith(unclear) for path in selected):
        return "Make it print paths from the root of the repository, since a name that it gives fits several files"
    found_nothing = finished.status == 1 and not listed.strip() and not errors.strip()
    about_settings = all(map(SETTINGS.search, named)) and named.isdisjoint(selected)
    unexplained = finished.status != 0 and not found_nothing and about_settings
    complains = any(_TROUBLE.search(line) and not _places("", line, reader) for line in errors.split("\n"))
    gave_up = complains and (finished.status > 1 or not named)
    return _BROKEN if finished.killed or crashed(f"{listed}\n{errors}") or unexplained or gave_up else None


def read_places(
    finished: Finished, root: str, reader: Reader, selected: Mapping[str, Source], edited: Mapping[str, Blob | None]
) -> Iterator[Complaint]:
    """The places in the selected files. Under `scope: lines`, those on lines that the change left alone are not."""
    old: dict[str, set[int]] = {}
    for place in _places(plain(finished.stdout, root), plain(finished.stderr, root), reader):
        if source := selected.get(place.path):
            if place.path not in old:
                old[place.path] = _untouched_lines(source, edited.get(place.path, source.blob))
            if place.line not in old[place.path]:
                yield place


def _places(listed: str, errors: str, reader: Reader) -> list[Complaint]:
    """A bare name on standard error is no place, but a tool's remark on a file."""
    return [*reader.complaints(listed), *(one for one in reader.complaints(errors) if one.located)]


def _untouched_lines(source: Source, now: Blob | None) -> set[int]:
    """The lines of a file as it is now that neither the change nor an edit has written."""
    if source.diff is None or not now:
        return set()
    added, old, new = Touched.by(source.diff).added, lines_of(source.content), lines_of(now.content)
    blocks = [(0, 0, len(old))] if old == new else difflib.SequenceMatcher(None, old, new).get_matching_blocks()
    return {start + n for first, start, size in blocks for n in range(1, size + 1) if first + n not in added}

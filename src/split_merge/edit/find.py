"""Reading what a `find` command prints: the places still to do, or why its list cannot be believed."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence

from split_merge.edit.complaints import Complaint, Reader
from split_merge.edit.output import crashed, cut_short, plain
from split_merge.model.diff import Touched
from split_merge.model.files import Blob, Source, lines_of
from split_merge.process.child import Finished
from split_merge.process.command import FILES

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
    greps_files = FILES in command and finished.status == 0 and re.search(r"(grep|rg)$", command[0])
    if not named and (greps_files or re.search(r"(?m)^\d+:", listed)):
        return "Make it print the name of each file, as grep does with `-H` even for one"
    found_nothing = finished.status == 1 and not listed.strip() and not errors.strip()
    about_settings = all(map(SETTINGS.search, named)) and named.isdisjoint(selected)
    unexplained = finished.status != 0 and not found_nothing and about_settings
    complains = any(_TROUBLE.search(line) and not _places("", line, reader) for line in errors.split("\n"))
    gave_up = complains and (finished.status > 1 or not named)
    return _BROKEN if finished.killed or crashed(f"{listed}\n{errors}") or unexplained or gave_up else None


def read_places(finished: Finished, root: str, reader: Reader) -> list[Complaint]:
    return _places(plain(finished.stdout, root), plain(finished.stderr, root), reader)


def new_places(
    places: Sequence[Complaint],
    old: Sequence[Complaint],
    sources: Mapping[str, Source],
    edited: Mapping[str, Blob | None],
) -> list[Complaint]:
    """Leave out the places that are among the `old` ones too, on lines that neither the change nor an edit wrote."""
    known = {(place.path, place.line, _without_numbers(place)) for place in old}
    named = sources.keys() & {place.path for place in places}
    origins = {path: _untouched_lines(sources[path], edited.get(path, sources[path].blob)) for path in named}

    def is_old(place: Complaint) -> bool:
        line = origins[place.path].get(place.line or 0) if place.path in origins else None
        return bool(line) and (sources[place.path].old_path or place.path, line, _without_numbers(place)) in known

    return [place for place in places if not is_old(place)]


def _places(listed: str, errors: str, reader: Reader) -> list[Complaint]:
    """A bare name on standard error is a tool's remark on a file, unless grep has a match there that it cannot show."""
    remarks = reader.complaints(errors)
    return [
        *reader.complaints(listed),
        *(one for one in remarks if one.located or "binary file matches" in one.message),
    ]


def _without_numbers(place: Complaint) -> str:
    return re.sub(r"\d+", "", place.message)


def _untouched_lines(source: Source, now: Blob | None) -> dict[int, int]:
    """For each line of a file as it is now that neither the change nor an edit wrote, its number in `source`."""
    added, old, new = (
        Touched.by(source.diff or "").added,
        lines_of(source.content),
        lines_of(now.content if now else b""),
    )
    blocks = [(0, 0, len(old))] if old == new else difflib.SequenceMatcher(None, old, new).get_matching_blocks()
    return {at + n: first + n for first, at, size in blocks for n in range(1, size + 1) if first + n not in added}

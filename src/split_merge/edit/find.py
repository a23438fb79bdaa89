"""Reading what a `find` command prints: the places still to do, or why its list cannot be believed."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from split_merge.edit.complaints import Complaint, Reader
from split_merge.edit.output import crashed, plain, stopped_early
from split_merge.git.command import Git
from split_merge.git.patches import kept_lines
from split_merge.model.diff import text_lines
from split_merge.model.files import Blob, Source, as_text
from split_merge.process.child import Finished
from split_merge.process.command import FILES
from split_merge.process.scratch import Scratch

SETTINGS = re.compile(r"(\.(toml|cfg|ini|json|ya?ml)|rc|\.config\.\w+)$")
_TROUBLE = re.compile(r"(?im)^(\S+: )?(fatal|error)\b|: (No such file or directory|Permission denied|not found)")
# Formatters add and remove spaces, quotes, commas, semicolons, round brackets and backslashes.
_WORD = re.compile(r"""\w+|[^\w\s'",;()\\]""")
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
    if stop := stopped_early(f"{listed}\n{errors}", command):
        return stop.message.rstrip(".")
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


async def places_in_scope(
    places: Sequence[Complaint],
    old: Sequence[Complaint],
    sources: Mapping[str, Source],
    edited: Mapping[str, Blob | None],
    committed: Mapping[str, Blob | None],
    git: Git,
    scratch: Scratch,
) -> list[Complaint]:
    """Leave out the places that were there before, on lines that neither the change nor the run wrote.

    `old` holds the places in `sources`, and `places` those once the files are `edited`. `committed` has the head
    commit's version of each source that an earlier step of the run has changed.
    """
    named = [sources[path] for path in sources.keys() & {place.path for place in places}]
    heads = {s.path: committed.get(s.old_path or s.path, committed.get(s.path, s.blob)) for s in named}
    by_change = await kept_lines({s.path: (s.base, heads[s.path]) for s in named}, git, scratch)
    by_earlier_steps = await _line_origins({s.path: (heads[s.path], s.blob) for s in named}, git, scratch)
    by_edit = await kept_lines({s.path: (s.blob, edited.get(s.path, s.blob)) for s in named}, git, scratch)
    known = {(place.path, place.line, _without_numbers(place)) for place in old}

    def is_old(place: Complaint) -> bool:
        path = place.path
        if path not in sources or place.line not in by_edit[path]:
            return False
        line = by_edit[path][place.line]
        origins = by_earlier_steps[path].get(line)
        if not origins or not origins <= by_change[path].keys():
            return False
        return any((name, line, _without_numbers(place)) in known for name in (path, sources[path].old_path))

    return [place for place in places if not is_old(place)]


async def _line_origins(
    versions: Mapping[str, tuple[Blob | None, Blob | None]], git: Git, scratch: Scratch
) -> dict[str, dict[int, set[int]]]:
    """For each new line that was kept or only reformatted, the numbers of the old lines that it comes from.

    A line was only reformatted if a diff of the two files' words finds no word added to it or taken from it.
    """
    lines = await kept_lines(versions, git, scratch)
    origins = {path: {new: {old} for new, old in kept.items()} for path, kept in lines.items()}
    words = {path: (_words(old), _words(new)) for path, (old, new) in versions.items() if old != new}
    lists = {path: (_one_word_a_line(old), _one_word_a_line(new)) for path, (old, new) in words.items()}
    for path, kept in (await kept_lines(lists, git, scratch)).items():
        old, new = words[path]
        surviving = set(kept.values())
        shortened = {word.line for number, word in enumerate(old, 1) if number not in surviving}
        extended = {word.line for number, word in enumerate(new, 1) if number not in kept}
        sources: dict[int, set[int]] = {}
        for new_number, old_number in kept.items():
            sources.setdefault(new[new_number - 1].line, set()).add(old[old_number - 1].line)
        for line, old_lines in sources.items():
            if line not in extended and shortened.isdisjoint(old_lines):
                origins[path].setdefault(line, old_lines)
    return origins


class _Word(NamedTuple):
    line: int
    text: str


def _words(blob: Blob | None) -> list[_Word]:
    lines = text_lines(as_text(blob.content)) if blob else []
    return [_Word(number, text) for number, line in enumerate(lines, 1) for text in _WORD.findall(line)]


def _one_word_a_line(words: Sequence[_Word]) -> Blob:
    return Blob("".join(f"{word.text}\n" for word in words).encode())


def _places(listed: str, errors: str, reader: Reader) -> list[Complaint]:
    """A bare name on standard error is a tool's remark on a file, unless grep has a match there that it cannot show."""
    remarks = reader.complaints(errors)
    return [
        *reader.complaints(listed),
        *(one for one in remarks if one.located or "binary file matches" in one.message),
    ]


def _without_numbers(place: Complaint) -> str:
    return re.sub(r"\d+", "", place.message)

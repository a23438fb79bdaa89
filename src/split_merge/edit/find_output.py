"""Reads what a `find` command prints: the places that are still to do, or why its list cannot be used."""

import re
from collections.abc import Collection, Sequence

from split_merge.edit.output.complaints import Complaint, ComplaintReader
from split_merge.edit.output.incomplete import crashed, stopped_early
from split_merge.edit.output.text import plain_text
from split_merge.process.child import Finished
from split_merge.process.command import FILES

_SETTINGS_FILE = re.compile(r"(\.(toml|cfg|ini|json|ya?ml)|rc|\.config\.\w+)$")
_ERROR = re.compile(r"(?im)^(\S+: )?(fatal|error)\b|: (No such file or directory|Permission denied|not found)")
_RUN_TO_THE_END = "Make it run to its end, and print each place as `path:line: message`"


def read_places(finished: Finished, root: str, reader: ComplaintReader) -> list[Complaint]:
    return _places_in(plain_text(finished.stdout, root), plain_text(finished.stderr, root), reader)


def why_list_is_unusable(
    command: Sequence[str],
    finished: Finished,
    root: str,
    reader: ComplaintReader,
    selected: Collection[str],
    tracked: Collection[str],
) -> str | None:
    """Return advice if the command broke or left places out, and None if its list can be trusted.

    The exit status alone cannot tell: linters fail when they find something, and grep fails when it finds nothing.
    """
    stdout, stderr = plain_text(finished.stdout, root), plain_text(finished.stderr, root)
    if stop := stopped_early(f"{stdout}\n{stderr}", command):
        return stop.message.rstrip(".")

    named = {place.path for place in _places_in(stdout, stderr, reader)}
    ambiguous_endings = tuple(f"/{name}" for name in named if name not in selected and name not in tracked)
    if ambiguous_endings and any(path.endswith(ambiguous_endings) for path in selected):
        return "Make it print paths from the root of the repository, since a name that it gives fits several files"
    grep_found_something = FILES in command and finished.status == 0 and re.search(r"(grep|rg)$", command[0])
    if not named and (grep_found_something or re.search(r"(?m)^\d+:", stdout)):
        return "Make it print the name of each file, as grep does with `-H` even for one"

    if finished.killed or crashed(f"{stdout}\n{stderr}"):
        return _RUN_TO_THE_END
    found_nothing = finished.status == 1 and not stdout.strip() and not stderr.strip()
    names_only_settings = all(map(_SETTINGS_FILE.search, named)) and named.isdisjoint(selected)
    if finished.status != 0 and not found_nothing and names_only_settings:
        return _RUN_TO_THE_END
    reports_own_error = any(_ERROR.search(line) and not _places_in("", line, reader) for line in stderr.split("\n"))
    if reports_own_error and (finished.status > 1 or not named):
        return _RUN_TO_THE_END
    return None


def _places_in(stdout: str, stderr: str, reader: ComplaintReader) -> list[Complaint]:
    places = reader.complaints(stdout)
    for complaint in reader.complaints(stderr):
        # A bare name on standard error is only a remark about a file, unless grep has a match that it cannot show.
        if complaint.has_line or "binary file matches" in complaint.message:
            places.append(complaint)
    return places

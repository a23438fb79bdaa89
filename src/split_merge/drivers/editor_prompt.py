"""What an editor is told besides its files: about the run, the places to do, and in a joint repair the failure."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Collection, Iterator

from split_merge.drivers.base import Assignment
from split_merge.drivers.file_blocks import block, quoted
from split_merge.model.task import Task

# Every request pays for the list of the run's files.
_LIST_CHARACTERS = 600
_COMMANDS = {
    "before": "has already run on the whole tree",
    "fix": "will tidy your files",
    "check": "must pass",
    "no-new-errors": "must report nothing new",
    "find": "must no longer name your files",
    "verify": "must pass in the end. Edits that it needs elsewhere do not make your file unfinished: note where",
}
_JOINT = """\
This is a joint repair. The editors have finished, and the tree fails as shown below. \
You now work alone. What you were told about other editors, about being shown your files and about answering for each \
of them does not apply.

Find the causes. Many failures often share one, and it is usually in the code under test, not in the file that a \
failure names. Read and search what you need, and then edit. Fix all that you can in this response: the commands are \
run again afterwards, and you will be asked again while the failures fall.

Do not get there by weakening tests. Never delete or skip one, loosen an assertion or silence a checker. Change a test \
only where the task changes what it must call or expect, and say so in your notes. A maintainer is shown every file \
that you touch.

In your answer, list only the files that you edited, and those left unfinished that are now done."""


def briefing(task: Task, paths: Collection[str]) -> str:
    """The same for every editor of a run. `paths` are all the files that go to one."""
    commands = [f"- `{shlex.join(one)}` {what}" for key, what in _COMMANDS.items() for one in task.commands(key)]
    run = [f"The files in this run are {_listed(paths)}."] if len(paths) > 1 else []
    return "\n".join(["# The run", "", *run, *commands]) if run or commands else ""


def about_own_files(assignment: Assignment) -> Iterator[str]:
    if imports := assignment.edited_imports:
        yield f"Your files import these, which have been edited. Read them if that matters: {_listed(imports)}."
    # The lines of a draft have moved, and its failure names those that are left.
    if places := [line for path, lines in assignment.places.items() if path not in assignment.draft for line in lines]:
        yield f"These places are still to do. Do each of them:\n{block('places', chr(10).join(places))}"


def joint_repair(assignment: Assignment) -> Iterator[str]:
    yield _JOINT
    yield f"You may write to the files that the task selects: {_listed(assignment.paths, 8 * _LIST_CHARACTERS)}."
    if assignment.overlay:
        yield f"Edited so far: {_listed(assignment.overlay, 8 * _LIST_CHARACTERS)}."
    yield block("failure", assignment.failure)


def _listed(paths: Collection[str], most: int = _LIST_CHARACTERS) -> str:
    """Name the paths, or if they are too many, count them by directory."""
    if len(text := ", ".join(map(quoted, sorted(paths)))) <= most:
        return text
    counts = Counter(posixpath.dirname(path) or "." for path in paths).most_common()
    shown = ", ".join(f"{count} in {quoted(directory)}" for directory, count in counts[: most // 120])
    return f"{len(paths):,} in all: {shown}" + ", and others" * (len(counts) > most // 120)

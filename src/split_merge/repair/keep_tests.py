"""Finds the signs that a repair passes the task's commands only because it has changed what those commands do."""

import json
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from split_merge.edit.output.totals import Totals
from split_merge.model.files import Blob, Change, as_text

_SHELLS = ("sh", "bash", "zsh")
# The files in which a task runner finds its commands.
_RUNNER_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
}


def find_changed_commands(commands: Iterable[Sequence[str]], repair: Iterable[Change]) -> list[str]:
    """Return a message for each script that the commands may run, and that the repair changes."""
    scripts = {path for command in commands for path in _script_files(command)}
    messages = []
    for change in repair:
        if change.path in scripts:
            messages.append(f"{change.path}: the task's commands run this file, and the repair changes it.")
        elif posixpath.basename(change.path) == "package.json":
            # Any script counts, since scripts call each other, and npm runs a new `pretest` or `postinstall` by itself.
            old, new = _npm_scripts(change.before), _npm_scripts(change.after)
            for name in sorted(old.keys() | new.keys()):
                if old.get(name) != new.get(name):
                    messages.append(f"{change.path}: the repair changes the script `{name}`.")
    return messages


def find_hidden_failures(on_base: Totals | None, repaired: Totals | None) -> str | None:
    """Return a message if `verify` exited with 0 after a repair, but its totals do not show that the tests passed."""
    cure = "Put the test runner's settings back, and repair the code."
    if on_base and not repaired:
        return f"The tests' totals are no longer printed. On the base, {on_base.summary}. {cure}"
    # A project that is itself a test runner prints failures on purpose. So only more than on the base count.
    if repaired and repaired.failed > (on_base.failed if on_base else 0):
        return f"The exit status is 0, but tests still fail: {repaired.summary}. {cure}"
    return None


def _script_files(command: Sequence[str]) -> Iterator[str]:
    """Yield the paths of the scripts and makefiles that a command may run. Test files are not among them."""
    words = [word for argument in command for word in argument.split()]
    for previous, word in zip(["", *words], words, strict=False):
        yield from _RUNNER_FILES.get(word, ())
        if not previous or previous in _SHELLS or word.endswith(".sh"):
            yield posixpath.normpath(word)


def _npm_scripts(manifest: Blob | None) -> dict[str, Any]:
    """Read a package.json's scripts. A malformed file has none: the package manager will say what is wrong."""
    try:
        return dict(json.loads(as_text(manifest.content))["scripts"]) if manifest else {}
    except (ValueError, LookupError, TypeError):
        return {}

"""A program that puts new files into a work tree: all of them, or after an error none.

It runs in a session of its own, so neither Ctrl-C nor `kill -9` of split-merge can stop it half way. If it is killed
too, each file is whole, old or new, and another `apply` does the rest. Its input is one JSON list of
`[target, new file or null]`; its argument is a staging directory, which it makes and removes. It is run by path and
imports nothing of ours.
"""

import contextlib
import errno
import fcntl
import json
import os
import shutil
import signal
import sys
from pathlib import Path


def swap(moves: list[tuple[str, str | None]], staging: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    # A renamed file must be at its new path before it leaves the old, unless it stands where a directory is needed.
    directories = {str(parent) for name, new in moves if new for parent in Path(name).parents}
    moves.sort(key=lambda move: (move[0] not in directories, not move[1]))
    # The originals go away if split-merge dies, and a full disk should show before the first file is touched.
    staged = {name: shutil.copy(new, staging / f"new-{number}") for number, (name, new) in enumerate(moves) if new}
    old = {name: shutil.copy2(name, staging / f"old-{n}") for n, (name, _) in enumerate(moves) if Path(name).is_file()}
    with contextlib.ExitStack() as undo:
        for name, new in moves:
            target = Path(name)
            if new:
                for directory in reversed([parent for parent in target.parents if not parent.exists()]):
                    directory.mkdir()
                    undo.callback(directory.rmdir)
                _replace(Path(staged[name]), target)
            else:
                target.unlink()
            if name in old:
                undo.callback(_replace, Path(old[name]), target)
            else:
                undo.callback(target.unlink)
        undo.pop_all()
    for name, new in moves:
        if not new:
            with contextlib.suppress(OSError):
                os.removedirs(Path(name).parent)


def _replace(source: Path, target: Path) -> None:
    """Move a file in one step. From another file system, that takes a copy beside the target."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        beside = target.with_name(".split-merge-new")
        beside.unlink(missing_ok=True)
        try:
            Path(shutil.copy2(source, beside)).replace(target)
        finally:
            beside.unlink(missing_ok=True)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    staging = Path(sys.argv[1])
    # With this lock, a staging directory that is already there was left by a swap that was killed.
    with contextlib.suppress(OSError):
        fcntl.flock(os.open(staging.parent, os.O_RDONLY), fcntl.LOCK_EX)
    try:
        swap(json.load(sys.stdin), staging)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


if __name__ == "__main__":
    main()

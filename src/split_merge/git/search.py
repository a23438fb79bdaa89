"""Searches git blobs for a regular expression, as a child process, because a search cannot be interrupted from inside.

Standard input holds a JSON list: the expression, the seconds allowed for one blob, and the blobs' ids. For each blob
it prints 1 or 0. It is run by path and imports nothing of ours.
"""

import codecs
import json
import os
import re
import signal
import subprocess
import sys
from typing import IO

# A larger blob counts as a match, which selection then reports as too large or skips as binary.
_MOST_BYTES = 500_000_000


def contains(content: bytes, wanted: re.Pattern[str], seconds: float) -> bool:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    # The signal ends this process. It counts processor time, so a busy machine does not set it off.
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    # To Python, `$` is not the place before a CRLF.
    found = wanted.search(text) or ("\r\n" in text and wanted.search(text.replace("\r\n", "\n")))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return bool(found)


def next_blob(batch: IO[bytes]) -> bytes | None:
    """The next blob from `git cat-file --batch`. None if it is missing or too large."""
    header = batch.readline().strip()
    if not header.isdigit():
        return None
    if (size := int(header)) <= _MOST_BYTES:
        return batch.read(size + 1)[:-1]
    for start in range(0, size + 1, 2**20):
        batch.read(min(2**20, size + 1 - start))
    return None


def main() -> None:
    expression, seconds, oids = json.load(sys.stdin)
    wanted = re.compile(expression, re.MULTILINE)
    argv = ["git", "--no-replace-objects", "cat-file", "--batch=%(objectsize)"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
        assert git.stdin
        assert git.stdout
        for oid in oids:
            os.write(git.stdin.fileno(), f"{oid}\n".encode())
            content = next_blob(git.stdout)
            os.write(1, b"1" if content is None or contains(content, wanted, seconds) else b"0")


if __name__ == "__main__":
    main()

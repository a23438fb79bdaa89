"""An envelope editor that gets some files wrong, by writing BAD into them.

Its arguments are a directory in which it counts how often it has had each file, and when it slips: `random` (12% of
tries), or `always` or `once` followed by the files.
"""

import hashlib
import json
import random
import sys
from pathlib import Path


def slips(path: str, attempt: int) -> bool:
    return random.Random(f"{path} {attempt}").random() < 0.12


def edit(path: str, counts: Path, mode: str, chosen: list[str]) -> dict[str, object]:
    with (counts / path.replace("/", "-")).open("a") as count:
        count.write(".")
        attempt = count.tell()
    wrong = slips(path, attempt) if mode == "random" else path in chosen and (mode == "always" or attempt == 1)
    word = b"BAD" if wrong else b"new_name"
    content = Path(path).read_bytes().replace(b"old_name", word) + b"# %s\n" % word
    Path(path).write_bytes(content)
    return {"path": path, "line_start": 1, "line_end": 1, "sha256": hashlib.sha256(content).hexdigest()}


if __name__ == "__main__":
    envelope = json.load(sys.stdin)
    edits = [edit(path, Path(sys.argv[1]), sys.argv[2], sys.argv[3:]) for path in envelope["paths"]]
    print(json.dumps({"subagent_id": envelope["subagent_id"], "status": "ok", "edits": edits}))

"""A reviewer that speaks the envelope protocol. It reports each added line that holds a word of one of its rules.

A rule is a line `Never write WORD.` It overlooks a line that holds `subtle`, and crashes on a file that holds `CRASH`.
It is rate limited the first time that it gets a file that holds `BUSY`.
Each call is appended, as a line of JSON, to the file that its argument names, with all that it could see.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path


def search(envelope):
    rules = [
        (word, f"{file}:{line}")
        for file, text in re.findall(r"(?s)<rules file='(.*?)'(.*?)</rules>", envelope["prompt"])
        for line, word in re.findall(r"(\d+)\tNever write (\w+)", text)
    ]
    added = {line[1:] for line in envelope["diff"].split("\n") if line.startswith("+")}
    for path in filter(Path.exists, map(Path, envelope["paths"])):
        for number, text in enumerate(path.read_text().split("\n"), 1):
            if "CRASH" in text:
                sys.exit("the reviewer fell over")
            time.sleep(0.2 * ("SLOW" in text))
            place = {"path": str(path), "line": number, "quote": text, "severity": "high"}
            for word, rule in rules if text in added and "subtle" not in text else ():
                if word in text:
                    yield {**place, "message": f"It has {word}.", "rule": rule}


def is_rate_limited(envelope):
    if "+BUSY" not in envelope.get("diff", ""):
        return False
    already_refused = Path(sys.argv[1]).with_name(f"refused-{envelope['paths'][0]}")
    if already_refused.exists():
        return False
    already_refused.touch()
    return True


def main():
    envelope, started = json.load(sys.stdin), time.time()
    if is_rate_limited(envelope):
        print(json.dumps({"error": {"kind": "rate_limited", "message": "429"}}))
        return
    if envelope["role"] == "judge":
        answer = {"rulings": [{"id": one["id"], "keep": True, "reason": "So."} for one in envelope["candidates"]]}
    else:
        answer = {"findings": list(search(envelope))}
    files = {str(path): path.read_text() for path in Path().rglob("*") if path.is_file() and path.parts[0] != ".git"}
    history = subprocess.run(["git", "log", "--all", "--format=%B"], capture_output=True, text=True).stdout
    with Path(sys.argv[1]).open("a") as log:
        log.write(json.dumps({**envelope, "files": files, "history": history, "time": [started, time.time()]}) + "\n")
    print(json.dumps({**answer, "cost_usd": 0.01}))


if __name__ == "__main__":
    main()

"""Task keys and repository oddities in seeded combinations, each held against what the checkout itself says."""

import os
import random
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.agents import write_and_report
from tests.support.applying import apply, run_untouched
from tests.support.repo import states

NAMES = ["src/a.txt", "src/deep/b c.txt", "-é[1].txt"]
KEYS = ("fix", "check", "verify", "companions", "scope", "setup", "cache", "contains")
NOTEBOOK = "src/run.nb"
# The tools know nothing of line endings but the one that `$EOL` names, as a formatter's setting would.
TOOLS = {
    "tools/eol.py": "import os\nEOL = os.environ['EOL'].encode().decode('unicode_escape').encode()\n",
    "tools/fix.py": (
        "import sys\nfrom eol import EOL\nfor name in sys.argv[1:]:\n"
        "    lines = open(name, 'rb').read().splitlines()\n"
        "    open(name, 'wb').write(b''.join(line.rstrip() + EOL for line in lines))\n"
    ),
    "tools/check.py": (
        "import sys\nfrom eol import EOL\nopen('check.log', 'w')\n"
        "def is_bad(text):\n"
        "    return b'BUG' in text or b' ' + EOL in text or not text.count(EOL) == text.count(b'\\n')\n"
        "sys.exit('\\n'.join(name + ': bad' for name in sys.argv[1:] if is_bad(open(name, 'rb').read())) or None)\n"
    ),
}
FIX = ["sh", "-c", 'python -SB tools/fix.py "$@"', "-", "{files}"]
CHECK = ["sh", "-c", 'git describe --tags && python -SB tools/check.py "$@"', "-", "{files}"]
VERIFY = ["sh", "-c", "git diff --check v1 && find . -name '*.txt' -exec python -SB tools/check.py {} +"]


@dataclass
class Case:
    endings: str
    oddities: dict
    keys: dict
    workspace: str
    slips: list
    """For each of `NAMES`, what its subagent does wrong."""

    @property
    def eol(self):
        return b"\n" if self.endings == "lf" else b"\r\n"


def draw_case(seed):
    chance = random.Random(seed)
    return Case(
        chance.choice(["lf", "attribute", "autocrlf"]),
        {name: chance.random() < 0.5 for name in ("uncommitted", "filter", "executable", "worktree", "sha256")},
        {key: chance.random() < 0.6 for key in KEYS},
        chance.choice(["full", "sparse"]),
        chance.choices([None, None, "crash once", "bug once", "bug always", "old line"], k=len(NAMES)),
    )


def build(repo, case):
    """A branch that adds a line to each file, in a checkout with the case's oddities."""
    if case.oddities["sha256"]:
        repo.call("rm", "-rf", ".git")
        repo.git("init", "-q", "-b", "main", "--template=", "--object-format=sha256")
    repo.git("config", "core.autocrlf", str(case.endings == "autocrlf"))
    repo.git("config", "filter.strip.clean", "sed /^output/d")
    attributes = "*.nb filter=strip\n" + "*.txt eol=crlf\n" * (case.endings == "attribute")
    repo.write({".git/info/exclude": "*.log\n"})
    repo.commit({**TOOLS, ".gitattributes": attributes, **dict.fromkeys(NAMES, b"old" + case.eol)})
    repo.git("tag", "v1")
    if case.oddities["worktree"]:
        repo.git("worktree", "add", "-q", "../linked")
        repo = repo.at(repo.beside / "linked")
    repo.git("switch", "-qc", "feature")
    repo.write(dict.fromkeys(NAMES, b"old" + case.eol + b"new" + case.eol))
    repo.write({NOTEBOOK: "new\noutput\n"} if case.oddities["filter"] else {})
    (repo.root / NAMES[0]).chmod(0o755 if case.oddities["executable"] else 0o644)
    if not case.oddities["uncommitted"]:
        repo.commit()
    return repo


def task_keys(case):
    on = case.keys
    keys = {"workspace": case.workspace, "env": ["EOL"], "cached": on["cache"], "workers": 2, "retries": 3}
    keys |= {key: command for key, command in [("fix", FIX), ("check", CHECK), ("verify", VERIFY)] if on[key]}
    keys |= {"companions": ["tests/{name}"]} if on["companions"] else {}
    keys |= {"setup": "mkdir -p tests"} if on["setup"] and case.workspace == "full" else {}
    keys |= {"contains": "^new$"} if on["contains"] else {}
    return keys | {"scope": "lines" if on["scope"] else "files", "environ": {"EOL": repr(case.eol)[2:-1]}}


class Subagent:
    def __init__(self, case):
        self.case, self.slips, self.calls = case, dict(zip(NAMES, case.slips, strict=True)), 0

    async def __call__(self, assignment):
        self.calls += 1
        untidy = b" " * self.case.keys["fix"]
        contents, crashes = {}, False
        for path in assignment.paths:
            slip = self.slips[path]
            start = (assignment.workspace / path).read_bytes()
            contents[path] = start.replace(b"old", b"altered") if slip == "old line" else start
            contents[path] += b"BUG\n" if slip in ("bug once", "bug always") else b"done" + untidy + b"\n"
            if self.case.keys["companions"]:
                test = assignment.workspace / companion(path)
                contents[companion(path)] = (test.read_bytes() if test.exists() else b"") + b"test\n"
            crashes |= slip == "crash once"
        report = write_and_report(assignment, contents)
        for path in assignment.paths:
            if self.slips[path] == ("crash once" if crashes else "bug once"):
                self.slips[path] = None
        if crashes:
            raise RuntimeError("Crash")
        return report


def companion(path):
    return f"tests/{Path(path).name}"


def expected_lines(case, slip):
    """The lines that must land, or None if the file must fail."""
    caught = case.keys["check"] or case.keys["verify"]
    if (slip == "bug always" and caught) or (slip == "old line" and case.keys["scope"]):
        return None
    buggy = slip in ("bug once", "bug always") and not caught
    return [b"altered" if slip == "old line" else b"old", b"new", b"BUG" if buggy else b"done"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("COMBINATIONS", "16"))))
def test_exactly_the_good_edits_land_and_no_other_byte_changes(repo, seed):
    case = draw_case(seed)
    print(case)
    repo = build(repo, case)
    subagent, keys = Subagent(case), task_keys(case)
    lines = {path: expected_lines(case, slip) for path, slip in subagent.slips.items()}
    good = [path for path in NAMES if lines[path]]

    result = run_untouched(repo, subagent, **keys)

    assert [path for path in NAMES if states(result)[path] == "edited"] == good, result.files
    assert (result.passed, bool(result.failed_subagents)) == (good == NAMES, good != NAMES)
    assert states(result).get(NOTEBOOK) == ("filtered" if case.oddities["filter"] else None)
    if case.keys["cache"]:
        subagent.calls = 0
        again = run_untouched(repo, subagent, **keys)
        assert (again.passed, again.digest) == (result.passed, result.digest)
        assert subagent.calls == 0 or good != NAMES

    expected = {file: content for file, content in repo.fingerprint().items() if content is not None}
    for path in good:
        expected[repo.root / path] = b"".join(line + case.eol for line in lines[path])
        expected |= {repo.root / companion(path): b"test" + case.eol} if case.keys["companions"] else {}
    apply(repo, partial=not result.passed)

    assert {file: content for file, content in repo.fingerprint().items() if content is not None} == expected
    assert os.access(repo.root / NAMES[0], os.X_OK) == case.oddities["executable"]

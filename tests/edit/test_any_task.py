"""Tasks drawn at random, with an editor that slips, judged from outside.

SPLIT_MERGE_SEEDS=0:2000 draws more of them.
"""

import os
import random
import shutil
import subprocess

import anyio
import pytest

from split_merge import Result, RunnerError
from tests.support.agents import write_and_report
from tests.support.repo import states
from tests.support.runs import ALL, options_for, run_with, sh, sharded

SEEDS = range(*map(int, os.environ.get("SPLIT_MERGE_SEEDS", "0:24").split(":")))
FILES = ["p/a.py", "p/b.py", "q/c.py", "q/d.py"]
MENDABLE = ["honest", "honest", "slips", "lazy", "messy", "left", "right", "deletes"]
HOPELESS = ["hopeless", "crashes", "gives_up"]
FIRST_WORDS = {"slips": "BAD", "hopeless": "BAD", "messy": "messy", "left": "LEFT", "right": "RIGHT"}
CLASH = "! (grep -rq LEFT p q && grep -r{} RIGHT p q)"
CHECKS = [
    sh('! grep -Hn BAD "$@" /dev/null', "{files}"),
    sh('! grep -q BAD "$@" /dev/null', "{files}"),
    sh(CLASH.format("n")),
    sh("! grep -rn todo p q"),
]
VERIFIES = [sh("! grep -rn BAD p q"), sh("! grep -rq BAD p q"), sh(CLASH.format("n")), sh(CLASH.format("q"))]
BY_PACKAGE = sh('! grep -rn BAD "$1"', "{package}")
# The second also rewrites the files of other buckets, and only once a neighbour has been edited.
FIXES = [sh('sed -i s/messy/tidy/ "$@"', "{files}"), sh("! grep -rq LEFT p q || sed -i s/messy/BAD/ p/* q/*")]


def draw(dice):
    behaviours = MENDABLE + HOPELESS * (dice.random() < 0.3)
    files = {"p/package.json": "{}\n", "q/package.json": "{}\n"}
    for number, path in enumerate(FILES):
        imports = "".join(f"import {other[:-3].replace('/', '.')}\n" for other in FILES[:number] if dice.random() < 0.4)
        behaviour = dice.choice(behaviours)
        files[path] = f"{imports}# {behaviour} {'fine' if behaviour == 'lazy' else 'todo'}\n"

    def maybe(*values):
        return dice.choice(values) if dice.random() < 0.5 else None

    packages = maybe("package.json")
    keys = {
        "check": maybe(*CHECKS),
        "verify": maybe(*VERIFIES, *[BY_PACKAGE] * 2 * bool(packages)),
        "fix": maybe(*FIXES),
        "rename": maybe("{dir}/{stem}.pyi", None),
        "before": maybe("sed -i 1i#first p/a.py", None, None),
        "order": maybe("imports"),
        "packages": packages,
        "bucket_files": dice.choice([1, 2, 8]),
        "retries": dice.choice([0, 1, 2]),
    }
    return files, {"include": "*.py", "select": ALL, **{key: value for key, value in keys.items() if value is not None}}


class Editor:
    """Behaves as each file's last line says, and mends what it is told of unless it is hopeless."""

    def __init__(self, interrupt_at=None):
        self.calls, self.interrupt_at = 0, interrupt_at

    def scope(self):
        self.cancel_scope = anyio.CancelScope()
        return self.cancel_scope

    async def __call__(self, assignment):
        self.calls += 1
        if self.calls == self.interrupt_at:
            self.cancel_scope.cancel()
            await anyio.sleep_forever()
        contents, left = {}, []
        for path in assignment.paths:
            text = (assignment.workspace / path).read_text()
            behaviour = text.split()[-2]
            if behaviour == "crashes":
                raise RunnerError("driver_failed", "No.")
            word = (
                "good" if path in assignment.draft and behaviour != "hopeless" else FIRST_WORDS.get(behaviour, "good")
            )
            if behaviour == "gives_up":
                left.append(path)
            elif behaviour != "lazy":
                contents[path] = None if behaviour == "deletes" else text.replace("todo", word).encode()
        unchanged = [path for path in assignment.paths if path not in contents and path not in left]
        partial = {"status": "partial", "error": {"kind": "unfinished", "message": "No."}} if left else {}
        return write_and_report(assignment, contents, unchanged=unchanged, cost_usd=1, **partial)


def assert_believable(repo, result, keys):
    """If it is green, a fresh clone with the patch passes every command."""
    assert result.passed == (not result.failed_subagents)
    if not result.passed:
        return
    clone = repo.beside / "clone"
    shutil.rmtree(clone, ignore_errors=True)
    repo.git("clone", "-q", repo.root, clone)
    repo.at(clone).git("apply", "--allow-empty", repo.out / "changes.patch")
    files = [str(path.relative_to(clone)) for path in sorted(clone.glob("[pq]/*.py*"))]
    assert not any("todo" in (clone / path).read_text() for path in files)
    for command in filter(None, [keys.get("check"), keys.get("verify")]):
        for package in "pq":
            words = [part for word in command for part in {"{files}": files, "{package}": [package]}.get(word, [word])]
            assert subprocess.run(words, cwd=clone, env=repo.env, capture_output=True).returncode == 0, command


@pytest.mark.parametrize("seed", SEEDS)
def test_a_green_run_can_be_believed_and_is_paid_for_once(repo, seed):
    dice = random.Random(seed)
    files, keys = draw(dice)
    repo.commit(files)
    history = dice.choice(["none", "budget", "interrupt", "resume", "shards", "shards"])

    if history == "shards":
        merged = sharded(repo, Editor(), dice.choice([2, 3]), budget=100, **keys)
        assert_believable(repo, merged, keys)
    elif history == "budget":
        assert_believable(repo, repo.run(Editor(), budget=dice.choice([0, 1, 2]), cached=True, **keys), keys)
    elif history != "none":
        editor = Editor(interrupt_at=dice.choice([1, 2, 3]))
        run_with(options_for(repo, editor, budget=100, cached=history == "interrupt", **keys), editor.scope)
        assert_believable(repo, Result.model_validate_json((repo.out / "result.json").read_text()), keys)
        if history == "resume":
            keys["select"] = ALL | {"resume": shutil.copytree(repo.out, repo.beside / "earlier")}

    result = repo.run(Editor(), budget=100, cached=True, **keys)

    assert_believable(repo, result, keys)
    if result.passed:
        again = repo.run(Editor(), budget=100, cached=True, **keys)
        assert (again.passed, again.digest, again.subagents) == (True, result.digest, ())
    if history == "shards":
        # A merge has no subagent to repair with. And without retries, a crash fails whichever files share its bucket.
        repaired = any("repair" in one.subagent_id for one in (*result.subagents, *merged.subagents))
        # A fault between files is mended early if they share a bucket, which they cannot across shards.
        repaired |= "# left" in "".join(files.values()) and any("-try" in one.subagent_id for one in result.subagents)
        crashed = not keys["retries"] and "driver_failed" in states(result).values()
        assert repaired or crashed or (merged.digest, states(merged)) == (result.digest, states(result))

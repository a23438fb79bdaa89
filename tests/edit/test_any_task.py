"""Tasks drawn at random, with subagents that slip, judged from outside.

SPLIT_MERGE_SEEDS=0:2000 draws more of them, and `-s` shows how many were green.
"""

import os
import random
import shutil
import subprocess

import anyio
import pytest

from split_merge import Result, RunnerError
from tests.support.agents import write_and_report
from tests.support.model import answer, call, claims, together
from tests.support.providers import MODELS, Providers
from tests.support.repo import Repo, states
from tests.support.runs import ALL, options_for, run_with, sh, sharded

SEEDS = range(*map(int, os.environ.get("SPLIT_MERGE_SEEDS", "0:36").split(":")))
FILES = ["p/a.py", "p/b.py", "q/c.py", "q/d.py"]
MENDABLE = ["honest", "honest", "slips", "lazy", "messy", "left", "right", "deletes", "needs"]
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
# Only a joint repair can pass this, by creating one file and deleting another.
RESTRUCTURED = sh("test -e q/joint.py -a ! -e q/spare.py")
# The second also rewrites the files of other buckets, and only once a neighbour has been edited.
FIXES = [sh('sed -i s/messy/tidy/ "$@"', "{files}"), sh("! grep -rq LEFT p q || sed -i s/messy/BAD/ p/* q/*")]
# `contains` selects no file that these create.
BEFORES = [sh("sed -i 1i#first p/a.py"), sh("echo fine > p/made.py; rm p/old.py"), sh("echo BAD > p/made.py")]
FIND = "git grep -n -e todo -e BAD"


def draw(dice):
    has_model = dice.random() < 0.5
    behaviours = MENDABLE + (HOPELESS if dice.random() < 0.3 else [])
    files = {"p/package.json": "{}\n", "q/package.json": "{}\n"}
    files |= dict.fromkeys(["p/old.py", "q/older.py", "q/spare.py"], "unused\n")
    for number, path in enumerate(FILES):
        imports = "".join(f"import {other[:-3].replace('/', '.')}\n" for other in FILES[:number] if dice.random() < 0.4)
        behaviour = dice.choice(behaviours)
        files[path] = f"{imports}# {behaviour} {'fine' if behaviour == 'lazy' else 'todo'}\n"

    def maybe(*values):
        return dice.choice(values) if dice.random() < 0.5 else None

    packages = maybe("package.json")
    verifies = [*VERIFIES, *([BY_PACKAGE] * 2 if packages else []), *([RESTRUCTURED] * 2 if has_model else [])]
    keys = {
        "check": maybe(*CHECKS),
        "verify": maybe(*verifies),
        "fix": maybe(*FIXES),
        "find": maybe(FIND, None),
        "rename": maybe("{dir}/{stem}.pyi", None),
        "before": maybe(*BEFORES, None),
        "order": maybe("imports"),
        "packages": packages,
        "bucket_files": dice.choice([1, 2, 8]),
        "retries": dice.choice([0, 1, 2, 2]),
    }
    if has_model:
        keys |= {"driver": "api", "model": MODELS["chat"], "lead": maybe("Add a helper.", "Add a BAD helper.")}
    given = {key: value for key, value in keys.items() if value is not None}
    return files, {"include": "*.py", "contains": "#", "select": ALL, **given}


def edit(text, *, is_retry):
    """Return what an editor makes of a file, which says in its last line how to behave. None is a deletion."""
    behaviour = text.split()[-2]
    if behaviour == "deletes":
        return None
    word = "good" if is_retry and behaviour != "hopeless" else FIRST_WORDS.get(behaviour, "good")
    return text.replace("todo", word)


class Editor:
    """A driver that fixes what it is told of, unless the file is hopeless."""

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
            if behaviour == "gives_up":
                left.append(path)
            elif behaviour != "lazy":
                new = edit(text, is_retry=path in assignment.draft)
                contents[path] = new and new.encode()
        unchanged = [path for path in assignment.paths if path not in contents and path not in left]
        partial = {"status": "partial", "error": {"kind": "unfinished", "message": "No."}} if left else {}
        return write_and_report(assignment, contents, unchanged=unchanged, cost_usd=1, **partial)


def model(talk):
    """The same editor as a model, with a lead and a joint repair."""
    if "You are the lead" in talk.prompt:
        word = "BAD" if "Add a BAD helper" in talk.prompt else "good"
        return writes({"p/helper.py": f"helper {word}\n"}, deleted=["q/older.py"])
    if talk.works_alone:
        if talk.turn == 0:
            return call("Grep", pattern="BAD|RIGHT|unused", output_mode="content")
        found = [line.split(":") for line in talk.results[0].splitlines() if "hopeless" not in line]
        faulty = [(path, word) for path, *_, text in (f for f in found if len(f) > 1) for word in text.split()[-1:]]
        fixes = {path: word for path, word in faulty if word != "unused"}
        calls = [call("Edit", file_path=path, old_string=word, new_string="good") for path, word in fixes.items()]
        if ("q/spare.py", "unused") in faulty:
            return together(*calls, writes({"q/joint.py": "joint good\n"}, deleted=["q/spare.py"], edited=fixes))
        return together(*calls, answer(files=claims(fixes)))

    contents, others = {}, []
    for path in talk.paths:
        text = talk.content(path)
        behaviour = text.split()[-2]
        if behaviour == "crashes":
            return answer(files="nonsense")
        if behaviour == "gives_up" or (behaviour == "needs" and "+helper" not in talk.system):
            others += claims([path], "unfinished", "It needs a helper.")
            continue
        new = edit(text, is_retry=False) or "# deletes good\n"
        if "failure" in talk.prompt and behaviour != "hopeless":
            new = f"{new.rpartition(' ')[0]} good\n"
        if new == text:
            others += claims([path], "unchanged")
        else:
            contents[path] = new
    return writes(contents, others=others)


def writes(contents, *, deleted=(), edited=(), others=()):
    calls = [call("Write", file_path=path, content=content) for path, content in contents.items()]
    return together(*calls, answer(files=[*claims([*contents, *edited]), *claims(deleted, "deleted"), *others]))


def assert_believable(repo, result, keys):
    """If it is green, a fresh clone with the patch has every step's work and passes every command."""
    assert result.passed == (not result.failed_subagents)
    if not result.passed:
        return
    clone = repo.beside / "clone"
    shutil.rmtree(clone, ignore_errors=True)
    repo.git("clone", "-q", repo.root, clone)
    repo.at(clone).git("apply", "--allow-empty", "--index", repo.out / "changes.patch")
    texts = {str(path.relative_to(clone)): path.read_text() for path in sorted(clone.glob("[pq]/*.py*"))}
    assert not any("todo" in text for text in texts.values())
    if keys.get("lead") and any("todo" in repo.read(path).decode() for path in FILES):
        assert "p/helper.py" in texts and "q/older.py" not in texts
    if "made.py" in str(keys.get("before")):
        assert "p/made.py" in texts
    if "find" in keys:
        assert not any("BAD" in text for text in texts.values())
    for command in filter(None, [keys.get("check"), keys.get("verify")]):
        for package in "pq":
            words = [part for word in command for part in {"{files}": texts, "{package}": [package]}.get(word, [word])]
            assert subprocess.run(words, cwd=clone, env=repo.env, capture_output=True).returncode == 0, command


def play(repo, dice):
    """Run one task after some history, and say whether it ended green."""
    files, keys = draw(dice)
    repo.commit(files)
    has_model = "driver" in keys
    history = dice.choice(["none", "budget", "sample" if has_model else "interrupt", "resume", "shards", "shards"])

    def run(**more):
        result = repo.run(None if has_model else Editor(), **{"budget": 100, "cached": True, **keys, **more})
        if "sample" not in more:
            assert_believable(repo, result, keys)
        return result

    if history == "shards" and "lead" in keys:
        if run(sample=1).lead:
            assert_believable(repo, sharded(repo, None, dice.choice([2, 3]), budget=100, cached=True, **keys), keys)
    elif history == "shards":
        merged = sharded(repo, None if has_model else Editor(), dice.choice([2, 3]), budget=100, **keys)
        assert_believable(repo, merged, keys)
        rejected = repo.out / "rejected.patch"
        slip_was_left = rejected.exists() and b"slips BAD" in rejected.read_bytes()
    elif history == "budget":
        run(budget=dice.choice([0, 0.0005, 0.001] if has_model else [0, 1, 2]))
    elif history != "none" and has_model:
        run(sample=2, cached=history == "sample")
    elif history != "none":
        editor = Editor(interrupt_at=dice.choice([1, 2, 3]))
        run_with(options_for(repo, editor, budget=100, cached=history == "interrupt", **keys), editor.scope)
        assert_believable(repo, Result.model_validate_json((repo.out / "result.json").read_text()), keys)
    if history == "resume":
        keys["select"] = ALL | {"resume": shutil.copytree(repo.out, repo.beside / "earlier")}

    result = run()

    if result.passed:
        again = run()
        assert (again.passed, again.digest, again.subagents) == (True, result.digest, ())
    if history == "shards" and not has_model:
        # A merge has no subagent to repair with. And without retries, a crash fails whichever files share its bucket.
        repaired = any("repair" in attempt.subagent_id for attempt in (*result.subagents, *merged.subagents))
        repaired |= slip_was_left and "find" in keys and "check" in keys
        # A fault between files is fixed early if they share a bucket, which they cannot across shards.
        repaired |= "# left" in "".join(files.values()) and any(
            "-try" in attempt.subagent_id for attempt in result.subagents
        )
        crashed = not keys["retries"] and "driver_failed" in states(result).values()
        assert repaired or crashed or (merged.digest, states(merged)) == (result.digest, states(result))
    return result.passed


@pytest.mark.parametrize("first", SEEDS[::12])
def test_a_green_run_can_be_believed_and_is_paid_for_once(tmp_path, first):
    seeds, green = range(first, min(first + 12, SEEDS.stop)), 0
    with Providers(model) as server:
        for seed in seeds:
            (tmp_path / str(seed)).mkdir()
            repo = Repo.create(tmp_path.resolve() / str(seed))
            repo.env |= server.env
            try:
                green += play(repo, random.Random(seed))
            except Exception as error:
                error.add_note(f"To repeat this, set SPLIT_MERGE_SEEDS={seed}:{seed + 1}.")
                raise

    print(f"{green} of {len(seeds)} seeds were green")
    # A product that is always red would keep every promise above.
    assert green >= len(seeds) // 4

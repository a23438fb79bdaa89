"""What the benchmarks of the bill share: their inputs, their scripted models, and a run that is billed."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import module, pull_request
from split_merge.drivers.forecast import nearest_claude_price
from split_merge.model.result import Tokens
from tests.support.model import Conversation, Model, answer, call, claims, together
from tests.support.repo import PROJECT, Repo

RELEASED = "e5825d7"
CHECK = ["sh", "-c", '! grep -H BROKEN "$@"', "-", "{files}"]
Script = Callable[[Conversation], dict]


@dataclass(frozen=True)
class Bill:
    heard: list[Conversation]
    charged: list[tuple[str, Mapping[str, int]]]
    """The model and the usage of each reply."""
    forecast: float

    @property
    def dollars(self) -> float:
        return sum(dollars(*charge) for charge in self.charged)

    @property
    def sent(self) -> int:
        return sum(talk.size for talk in self.heard)


def billed_run(repo: Repo, script: Script, source: Path = PROJECT / "src", **keys: object) -> Bill:
    """Plan and run a task with the split-merge under `source`. It must pass."""
    task = repo.beside / "task.yml"
    # The first release has no `sandbox` key, and a sandbox changes no request.
    unboxed = {"sandbox": False} if source == PROJECT / "src" else {}
    task.write_text(json.dumps({**keys, **unboxed}))
    with Model(script, billed=True) as model:
        env = {**repo.env, **model.env, "PYTHONPATH": str(source)}

        def split_merge(*arguments: str | Path) -> str:
            argv = [sys.executable, "-m", "split_merge", *arguments, "--no-cache", "--config", task]
            done = subprocess.run(argv, cwd=repo.root, env=env, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(f"The run did not pass:\n{done.stdout}{done.stderr}")
            return done.stdout

        forecast = json.loads(split_merge("plan", "--json"))["cost_usd"]
        split_merge("run", "--out", repo.out)
    return Bill(model.heard, model.charged, forecast)


def dollars(model: str, usage: Mapping[str, int]) -> float:
    tokens = Tokens(
        input=usage["input_tokens"],
        output=usage["output_tokens"],
        cache_read=usage["cache_read_input_tokens"],
        cache_write=usage["cache_creation_input_tokens"],
    )
    return nearest_claude_price(model, tokens.input + tokens.cache_read + tokens.cache_write).of(tokens)


def released_source(scratch: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASED, "src"], cwd=PROJECT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
    return scratch / "src"


def django_change(scratch: Path) -> Repo:
    """Django 4.2 from PyPI, and as the change what 5.0 modified of its Python under db, forms, core and utils."""
    releases = []
    for version in ("4.2", "5.0"):
        root = scratch / f"django-{version}"
        subprocess.run(["uv", "pip", "install", "-q", "--no-deps", "--target", root, f"Django=={version}"], check=True)
        releases.append({file.relative_to(root).as_posix(): file.read_bytes() for file in root.glob("django/**/*.py")})
    old, new = releases
    chosen = (path for path in old.keys() & new.keys() if path.split("/")[1] in ("db", "forms", "core", "utils"))
    return pull_request(scratch, "django", old, {path: new[path] for path in chosen if new[path] != old[path]})


def files_sent(repo: Repo, heard: list[Conversation]) -> int:
    """How many changed files had each of their added and removed lines in some prompt."""
    count = 0
    for path in repo.git("diff", "--name-only", "main").split():
        hunks = repo.git("diff", "-U0", "main", "--", path).partition("\n@@")[2].split("\n")
        changed = [line[1:].strip() for line in hunks if line.startswith(("+", "-"))]
        count += any(all(line in talk.prompt for line in changed) for talk in heard if path in talk.prompt)
    return count


def searcher(talk: Conversation) -> dict:
    """Find nothing. It takes a second, so that requests which start together miss each other's cache entries."""
    time.sleep(1)
    return answer(findings=[])


def modules(scratch: Path, count: int) -> Repo:
    paths = (f"d{number // 10}/f{number}.py" for number in range(count))
    return pull_request(scratch, f"modules-{count}", {}, {path: module(path, 8000) for path in paths})


def editor(wrong: set[str], *, turn_a_file: bool = False) -> Script:
    """Make three edits in each file, one of which breaks a file in `wrong` the first time."""

    def edits(talk: Conversation, path: str) -> list[dict]:
        if "BROKEN" in talk.content(path):
            return [call("Edit", file_path=path, old_string="BROKEN_90 =", new_string="setting_90 =")]
        names = {10: "setting", 50: "setting", 90: "BROKEN" if path in wrong else "setting"}
        wrong.discard(path)
        return [
            call("Edit", file_path=path, old_string=f"value_{line} =", new_string=f"{name}_{line} =")
            for line, name in names.items()
        ]

    def script(talk: Conversation) -> dict:
        done = answer(files=claims(talk.paths, summary="Renamed three values."))
        if not turn_a_file:
            return together(*(edit for path in talk.paths for edit in edits(talk, path)), done)
        return together(*edits(talk, talk.paths[talk.turn])) if talk.turn < len(talk.paths) else done

    return script

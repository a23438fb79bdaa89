"""Show that the tests bite: disable each verification in turn, in a copy of the project, and see a test fail.

uv run python -m scripts.mutate [WORD]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[1]


class Mutation(NamedTuple):
    name: str
    file: str
    code: str
    """Once in the file."""
    broken: str
    tests: str


GATE, CLAUDE, CACHE = "engine/test_gate.py", "drivers/test_claude.py", "engine/test_cache.py"
CHECKS, SHARDS, SECRETS = "engine/test_checks.py", "cli/test_shards.py", "trust/test_secrets.py"
HOSTILE, REVIEW = "trust/test_hostile_pull_request.py", "review"
MUTATIONS = [
    Mutation("id", "drivers/runner.py", "report.subagent_id != given.subagent_id", "False", GATE),
    Mutation("foreign edit", "edit/audit.py", 'check_within(owned, touched, "changed")', "pass", GATE),
    Mutation("foreign claim", "edit/audit.py", 'check_within(owned, report.listed, "reported on")', "pass", GATE),
    Mutation("phantom edit", "edit/audit.py", "{edit.path for edit in report.edits} - changed:", "():", GATE),
    Mutation("hash", "edit/audit.py", "edit.sha256 != hash_of(found[edit.path])", "False", GATE),
    Mutation("unreported edit", "edit/audit.py", "if hidden:", "if False:", GATE),
    Mutation("file left out", "edit/audit.py", "if report.claims_all:", "if True:", GATE),
    Mutation("damage", "edit/audit.py", "kind not in task.allow_damage", "False", "edit/test_damage.py"),
    Mutation("scope", "edit/audit.py", "if source.diff is None:", "if True:", "engine/test_units.py"),
    Mutation("owners at the merge", "plan/split.py", "if path in owners:", "if False:", "engine/test_library.py"),
    Mutation("hashes at the merge", "edit/merge.py", "not change.intact", "False", "engine/test_library.py"),
    Mutation("failed files fail", "model/result.py", ' or self.in_state("failed"))', ")", "engine/test_spending.py"),
    Mutation("not read", "drivers/claude/answers.py", "not stream.read_in_full(s.path)", "False", CLAUDE),
    Mutation("bad key", "model/errors.py", '= ("auth", ', "= (", CLAUDE),
    Mutation(
        "agent's settings",
        "drivers/claude/driver.py",
        '"--restricted", "--safe-mode", "--setting-sources", "", ',
        "",
        HOSTILE,
    ),
    Mutation("fork's code", "run/session.py", "trigger.fork and trigger.privileged", "False", HOSTILE),
    Mutation("task from the base", "git/repo.py", "if trigger.proposed else", "if False else", HOSTILE),
    Mutation("shared tree", "workspaces/lending.py", "if self._tree and (", "if False and (", HOSTILE),
    Mutation("checkout", "workspaces/lending.py", "if watch_checkout:", "if False:", "trust/test_faults.py"),
    Mutation("secret in an edit", "process/secrets.py", "if not blob or not self._values:", "if True:", SECRETS),
    Mutation("redaction", "process/secrets.py", 'text = text.replace(value, "***")', "pass", SECRETS),
    Mutation("allow-list", "process/environment.py", " and allowed.fullmatch(name)", "", SECRETS),
    Mutation("check", "edit/pipeline.py", "if shop.task.check and done:", "if False:", CHECKS),
    Mutation("check that fixes", "edit/checks.py", "if rewritten:", "if False:", CHECKS),
    Mutation("verify", "edit/pipeline.py", "if shop.task.verify and self._ledger.done:", "if False:", CHECKS),
    Mutation("cache seal", "cache/store.py", "seal == _seal(key, body)", "True", CACHE),
    Mutation("cache place", "run/session.py", "_check_cache_place(request.cache_dir, checkout)", "pass", CACHE),
    Mutation("budget", "pool/budget.py", "self._spent += cost", "pass", "engine/test_spending.py"),
    Mutation("folder's checksum", "results/folder.py", "checksum == fingerprint(data)", "True", SHARDS),
    Mutation("folder's blobs", "results/folder.py", "blob.sha256 != sha256", "False", SHARDS),
    Mutation("folder's patch", "results/folder.py", "if (folder / PATCH).exists()", "if False", SHARDS),
    Mutation("shard's head", "results/shards.py", "result.head != session.snapshot.head", "False", SHARDS),
    Mutation("shard's task", "results/shards.py", "result.task_sha256 != session.briefing.sha256", "False", SHARDS),
    Mutation("shards' overlap", "results/shards.py", "if shared := ", "if shared := False and ", SHARDS),
    Mutation(
        "shards' cover",
        "results/shards.py",
        "if not problems and selection",
        "if False and selection",
        SHARDS,
    ),
    Mutation("stale apply", "git/apply.py", "if stale := ", "if stale := False and ", "git"),
    Mutation("finding's file", "review/merge.py", "finding.path != search.path", "False", REVIEW),
    Mutation("judge's ids", "review/rulings.py", "rulings.keys() - ids", "()", REVIEW),
    Mutation("read-only roles", "review/stages.py", "await workspace.touched()", "()", REVIEW),
]


def main() -> None:
    survivors = []
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory) / "project"
        shutil.copytree(PROJECT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        subprocess.run(["uv", "sync", "--frozen", "--quiet"], cwd=copy, check=True)
        for mutation in (one for one in MUTATIONS if "".join(sys.argv[1:]) in one.name):
            failure = _first_failure(mutation, copy)
            print(f"{mutation.name:<24}{failure or 'SURVIVED'}", flush=True)
            survivors += [] if failure else [mutation.name]
    sys.exit(f"No test noticed: {', '.join(survivors)}" if survivors else 0)


def _first_failure(mutation: Mutation, copy: Path) -> str | None:
    path = copy / "src/split_merge" / mutation.file
    source = path.read_text()
    if source.count(mutation.code) != 1:
        sys.exit(f"{mutation.name}: {mutation.file} no longer holds {mutation.code!r} exactly once.")
    path.write_text(source.replace(mutation.code, mutation.broken))
    pytest = [copy / ".venv/bin/python", "-B", "-m", "pytest", "-x", "-n0", "--tb=no", f"tests/{mutation.tests}"]
    output = subprocess.run(pytest, cwd=copy, capture_output=True, text=True).stdout
    path.write_text(source)
    return next((line.split()[1] for line in output.splitlines() if line.startswith("FAILED ")), None)


if __name__ == "__main__":
    main()

"""The scripts that make cases from other people's labels."""

import json
import subprocess
import sys

from tests.support.repo import PROJECT


def run_script(repo, name, *arguments):
    argv = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    ran = subprocess.run(argv, cwd=PROJECT, env=repo.env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_samples_become_cases_and_a_figure(project, repo):
    base, head = repo.commit(project.files()), repo.commit({"a.py": "pass\neval(a)\n" + "pass\n" * 9})
    about = {"path": "a.py", "category": "Code Defect", "note": "LABEL"}
    lines = [("right", 1, 1), ("right", 9, 4), ("left", 2, 2)]
    comments = [{**about, "side": side, "from_line": first, "to_line": last} for side, first, last in lines]
    sample = {"source_commit": base, "target_commit": head, "githubPrUrl": f"{repo.root.as_uri()}/pull/7"}
    file = repo.beside / "samples.json"
    file.write_text(json.dumps([{**sample, "comments": comments}, {**sample, "comments": comments[2:]}]))

    total = json.loads(run_script(repo, "aacr", file, repo.beside / "bench", "--replay", "--workers", 1))

    assert [total[key] for key in ("cases", "expected", "found", "unexpected", "not_reviewed")] == [1, 2, 1, 0, 0]
    assert "LABEL" not in project.log.read_text()


def test_the_counts_agree_with_ruff(repo):
    repo.commit({"a.py": "assert old\n"})
    repo.commit({"a.py": "assert old\nassert found\nassert missed\n'assert text'\nimport os\n"})
    repo.commit({"b.py": "import sys\n"})
    counts = {"expected": 2, "found": 1, "blocked": 1, "unexpected": 2, "clean": 1, "clean_blocked": 1}
    assert f"Counted: {counts}" in run_script(repo, "replay_truth", repo.root)

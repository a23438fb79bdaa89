"""The hook as the real pre-commit installs and runs it."""

import json
import os
import shutil
import sys

import pytest

from split_merge.process.environment import Environment
from tests.support.act import copy_project, uv
from tests.support.model import Model, answer
from tests.support.repo import PROJECT, Repo

pytestmark = pytest.mark.packaging


def searcher(talk):
    finding = {"path": "a.py", "line": 1, "quote": "eval(text)", "severity": "high", "message": "Parse it."}
    return answer(findings=[{**finding, "rule": "AGENTS.md:2"}] if "eval(text)" in talk.prompt else [])


def test_a_commit_that_breaks_a_rule_is_refused_until_it_is_mended(repo, tmp_path_factory):
    source = Repo.create(tmp_path_factory.mktemp("source"))
    shutil.copy(PROJECT / ".pre-commit-hooks.yaml", copy_project(source.root))
    hooks = {"repos": [{"repo": str(source.root), "rev": source.commit(), "hooks": [{"id": "split-merge"}]}]}
    repo.commit(
        {
            ".pre-commit-config.yaml": json.dumps(hooks),
            ".github/split-merge.yml": "kind: review\nrules: auto\ninclude: '*.py'\njudge: false\n",
            "AGENTS.md": "# No eval\nNever call it.\n",
            "a.py": "1\n",
        }
    )
    venv = repo.beside / "venv"
    uv("venv", "--python", sys.executable, venv, cwd=repo.beside)
    uv("pip", "install", "--python", venv, "pre-commit", cwd=repo.beside)
    repo.env |= {"PATH": f"{venv}/bin:/usr/bin:/bin", "PRE_COMMIT_HOME": str(repo.beside / "hooks")}
    # Only the install gets the user's package cache and network.
    installer = Repo(repo.root, repo.beside, repo.env | Environment(os.environ).for_check(()))
    installer.call(venv / "bin/pre-commit", "install", "--install-hooks")

    repo.commit({"notes.txt": "Nothing is selected, so no key is needed.\n"})
    with Model(searcher) as model:
        repo.env |= model.env
        repo.write({"a.py": "eval(text)\n"})
        with pytest.raises(AssertionError, match=r"a\.py:1 high, rule No eval \(AGENTS\.md:2\)"):
            repo.git("commit", "--all", "--message=Break the rule")
        repo.commit({"a.py": "int(text)\n"}, "Keep the rule")

    assert repo.git("log", "--format=%s", "a.py").split("\n") == ["Keep the rule", "Change"]

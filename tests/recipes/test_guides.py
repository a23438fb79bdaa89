"""The commands of the guides to repairing and upgrading, in order, on a Node.js project."""

import json
import re
import shlex

import pytest

from tests.support.model import Model, answer, call, claims
from tests.support.repo import PROJECT

# It stands in for the registry: version 4 renames a function.
NPM = """#!/bin/sh
case "$*" in
  *js-yaml@4) sed -i.old 's/\\^3/^4/' package.json && rm package.json.old && cp package.json package-lock.json ;;
  *--package-lock-only) ;;
  ci | install*)
    mkdir -p node_modules
    grep -q '\\^4' package.json && name=load || name=safeLoad
    echo "exports.$name = JSON.parse" > node_modules/js-yaml.js ;;
  test) exec node --test ;;
esac
"""
MANIFEST = json.dumps({"scripts": {"test": "node --test"}, "dependencies": {"js-yaml": "^3"}}, indent=2) + "\n"
PARSE = "module.exports = require('js-yaml').safeLoad;\n"
TEST = "require('node:test')('parse', () => require('node:assert').equal(require('./parse')('1'), 1));\n"


@pytest.fixture
def project(repo):
    tools = repo.at(repo.beside / "tools")
    tools.write({"npm": NPM})
    (tools.root / "npm").chmod(0o755)
    repo.env["PATH"] = f"{tools.root}:{repo.env['PATH']}"
    manifests = dict.fromkeys(("package.json", "package-lock.json"), MANIFEST)
    repo.commit({**manifests, "parse.js": PARSE, "parse.test.js": TEST, ".gitignore": "node_modules\n"})
    return repo


def editor(talk):
    is_joint = "This is a joint repair" in talk.prompt
    others = [] if is_joint else claims(set(talk.paths) - {"parse.js"}, "unchanged")
    if not (is_joint or "parse.js" in talk.paths):
        return answer(files=others, notes="")
    turns = [
        call("Read", file_path="parse.js"),
        call("Edit", file_path="parse.js", old_string="safeLoad", new_string="load"),
        answer(files=claims(["parse.js"]) + others, notes="It was renamed."),
    ]
    return turns[talk.turn]


def follow(repo, guide):
    """Run the guide's split-merge commands, and give each one's exit status and all that they printed."""
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", (PROJECT / "docs" / guide).read_text())
    lines = [line for block in blocks for line in block.splitlines() if line.startswith("split-merge ")]
    with Model(editor) as model:
        steps = [repo.cli(*shlex.split(line)[1:], env=model.env) for line in lines]
    return [step.status for step in steps], "".join(step.stdout + step.stderr for step in steps)


def test_the_guide_to_upgrading_ends_with_the_new_version_and_its_lock_file(project):
    statuses, printed = follow(project, "guide-upgrade.md")
    assert statuses == [0] * 5, printed
    assert "`before` changes 2 files." in printed and "Passed: edits to 3 files are proposed" in printed
    assert project.git("diff", "--name-only").split() == ["package-lock.json", "package.json", "parse.js"]
    assert b".load;" in project.read("parse.js") and b"^4" in project.read("package-lock.json")


def test_the_guide_to_repairing_ends_with_the_repair_in_the_checkout(project):
    project.git("switch", "-qc", "bump")
    project.commit(dict.fromkeys(("package.json", "package-lock.json"), MANIFEST.replace("^3", "^4")))
    statuses, printed = follow(project, "guide-repair.md")
    # The last command is for a broken main branch. By then the repair is applied, so nothing is left to do.
    assert statuses == [0, 0, 1, 0], printed
    assert "Passed: nothing to repair" in printed
    assert "a repair of 1 file is ready" in printed and "These commands passed with the repair: `npm ci`" in printed
    assert project.git("diff", "--name-only").split() == ["parse.js"]

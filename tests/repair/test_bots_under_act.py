"""A bot's pull request under `act`, with the task and the workflow exactly as `init repair` writes them."""

import json
import re

from tests.support import github_events
from tests.support.act import Act, program
from tests.support.act_checkout import check_out_test_merge
from tests.support.model import answer, call, claims

SHOP = "const { rate } = require('rates');\n\nexports.price = (net) => net + rate();\n"
TEST = "require('node:test')('price', () => require('node:assert').equal(require('./shop').price(1), 21));\n"
NOTES = "Bumps rates.\n<details><summary>Release notes</summary>`rate` is now `standardRate`.</details>"


def repairer(talk):
    name = re.search(r"`rate` is now `(\w+)`", talk.text)[1]
    if talk.turn == 0:
        return call("Read", file_path="shop.js")
    if talk.turn == 1:
        return call("Edit", file_path="shop.js", old_string="{ rate }", new_string=f"{{ {name}: rate }}")
    return answer(files=claims(["shop.js"], summary="Use the new name."), notes="Version 2 renamed the function.")


def install(repo, version):
    repo.call(program("npm"), "install", "--offline", "--no-audit", "--package-lock-only", f"./rates-{version}.tgz")


def pack(repo, version, export, name="rates"):
    package = repo.at(repo.beside / f"{name}-{version}")
    manifest = json.dumps({"name": name, "version": version})
    package.write({"package.json": manifest, "index.js": f"exports.{export} = () => 20;\n"})
    package.call(program("npm"), "pack", "--offline", "--pack-destination", repo.root)


def open_bump(repo, act, workflow, body):
    """Make the pull request Dependabot's, and let the machine's own Node.js stand in for the action that brings one."""
    stub = repo.at(repo.beside / "setup-node")
    stub.write({"action.yml": "runs: {using: composite, steps: [{shell: bash, run: node --version}]}\n"})
    act.actions[re.search(r"actions/setup-node@\w+", workflow)[0]] = stub.root
    act.github.pulls[0] |= {"user": {"login": "dependabot[bot]"}, "title": "Bump rates", "body": body}


def pull_our_commit(repo, act):
    repo.git("fetch", "-q", "--update-head-ok", str(repo.beside / "origin.git"), "+feature:repaired")
    return repo.git("rev-parse", "repaired")


def test_a_bump_is_repaired_once_and_the_repair_survives_the_bots_rebase(repo):
    pack(repo, "1.0.0", "rate")
    pack(repo, "2.0.0", "standardRate")
    manifest = json.dumps({"name": "shop", "scripts": {"test": "node --test"}})
    repo.write({"package.json": manifest, "shop.js": SHOP, "shop.test.js": TEST, ".gitignore": "node_modules\n"})
    install(repo, "1.0.0")
    assert repo.cli("init", "repair").status == 0
    workflow = repo.read(".github/workflows/split-merge.yml").decode()
    repo.commit()
    repo.git("switch", "-qc", "feature")
    install(repo, "2.0.0")
    bump = repo.commit(message="Bump rates")
    act = Act(repo)
    open_bump(repo, act, workflow, NOTES)

    first = act.run(workflow, model=repairer)

    assert first.status == 1 and first.model_requests, first.log
    ours = pull_our_commit(repo, act)
    assert repo.git("rev-parse", "repaired^") == bump
    assert "[dependabot skip]" in repo.git("show", "-s", "--format=%B", ours)
    assert "Repaired" in first.comments[0]["body"] and "approve the new commit's workflows" in first.comments[0]["body"]

    # The base moves, in the repaired file too, and the bot's rebase drops our commit.
    repo.git("switch", "-q", "main")
    repo.commit({"shop.js": SHOP + "exports.currency = 'EUR';\n"})
    repo.git("rebase", "-q", "main", "feature")
    check_out_test_merge(repo)
    pushed = github_events.pull_request(act.github, 1) | {"before": ours}

    second = act.run(workflow, payload=pushed, model=repairer, run_id=2)

    assert (second.status, second.model_requests) == (1, 0), second.log
    ours = pull_our_commit(repo, act)
    assert re.search(r"(?s)standardRate.*EUR", repo.git("show", f"{ours}:shop.js"))

    # Someone approves the workflows of our commit.
    repo.git("branch", "-f", "feature", ours)
    check_out_test_merge(repo)

    third = act.run(workflow, model=repairer, run_id=3)

    assert (third.status, third.model_requests, pull_our_commit(repo, act)) == (0, 0, ours), third.log
    (comment,) = third.comments
    assert "Version 2 renamed the function." in comment["body"]

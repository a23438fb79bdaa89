"""What the second release stored, which every later one must go on reading. Never regenerate `format-2`."""

import json
import shutil
from pathlib import Path

import pytest

from split_merge.github.memo import Memo
from tests.stored.test_format_1 import assert_opens_whole
from tests.support import github_events as events
from tests.support.github_server import GitHubServer
from tests.support.model import Model, editor, refuse

STORED = Path(__file__).with_name("format-2")


@pytest.fixture
def repo(repo):
    return make_project(repo)


def make_project(repo, folder=STORED):
    """The very commits that the stored files were made on: the tasks on `main`, and the code on `feature`."""
    repo.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2025-01-01T00:00:00Z")
    files = {str(p.relative_to(folder / "project")): p.read_bytes() for p in folder.glob("project/**/*.*")}
    repo.write({path: content for path, content in files.items() if not path.startswith("src/")})
    for script in repo.root.glob("*.sh"):
        script.chmod(0o755)
    repo.change(files)
    return repo


def stored(name):
    return json.loads((STORED / name / "result.json").read_text())


def test_a_result_folder_can_be_applied(repo):
    assert repo.cli("apply", STORED / "order").status == 0
    assert repo.read("src/base.js") == b"export const one = 1\n# done\n"


@pytest.mark.parametrize("name", ["order", "review", "model-review"])
def test_a_result_folder_opens_whole(repo, name):
    assert_opens_whole(repo, STORED / name)


def test_a_result_folder_can_be_resumed(repo):
    result = run_unpaid(repo, "order", "--resume", STORED / "order", "--no-cache")
    assert result["digest"] == stored("order")["digest"]


def test_shards_merge_into_the_whole(repo):
    merged = repo.cli("merge", STORED / "shard-1", STORED / "shard-2", "--out", repo.out)
    assert (merged.status, merged.result["digest"]) == (0, stored("command")["digest"])


@pytest.mark.parametrize("name", ["api", "command", "review"])
def test_an_old_cache_does_not_change_the_result(repo, name):
    shutil.copytree(STORED / "cache", repo.cache)
    with Model(editor) as model:
        ran = repo.cli("run", "--config", f"{name}.yml", "--cache-dir", repo.cache, env=model.env)
    assert ran.result["digest"] == stored(name)["digest"]


def test_a_comment_keeps_its_findings_its_bill_and_its_dismissal(repo):
    """The searcher now misses both findings, and the cache is cold: only the comment knows of them."""
    blind = repo.beside / "blind.sh"
    blind.write_text(repo.read("reviewer.sh").decode().replace('"findings"', '"findings": [], "missed"'))
    with serve(repo) as github:
        known = json.loads((STORED / "pull-request.json").read_text().replace("http://github.invalid", github.url))
        vars(github).update(known)
        old = dict(github.comments[0])
        result = publish(repo, github, 3, "--command", f"sh {blind}").result

    before = {finding["key"]: finding for finding in stored("pull-request")["findings"]}
    assert {f["key"]: bool(f["waiver"]) for f in result["findings"]} == {
        k: bool(f["waiver"]) for k, f in before.items()
    }
    assert [f["waiver"]["reason"] for f in result["findings"] if f["waiver"]] == ["It is our own text."]
    (comment,) = github.comments
    assert comment["id"] == old["id"] and len(github.threads) == 2
    assert spent(comment) == pytest.approx(spent(old) + result["cost_usd"])


def run_unpaid(repo, name, *flags):
    with Model(lambda _: refuse(400, "invalid_request_error")) as model:
        result = repo.cli("run", "--config", f"{name}.yml", *flags, env=model.env).result
    assert (result["subagents"], model.heard) == ([], [])
    return result


def serve(repo):
    repo.git("clone", "-q", "--bare", ".", str(repo.beside / "project.git"))
    github = GitHubServer(repo.beside / "project.git")
    github.open_pull("feature")
    return github


def publish(repo, github, run_id, *flags):
    env = events.environ(github, repo.beside, "pull_request", events.pull_request(github, 1), run_id=run_id)
    return repo.cli("run", "--config", "review.yml", "--no-cache", "--publish", *flags, env=env)


def spent(comment):
    return Memo.of(comment["body"]).spent_usd

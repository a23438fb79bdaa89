"""The cache may change the bill, and never the verdict. The scripted reviewers here are never wrong."""

import random
from dataclasses import dataclass

import pytest

from split_merge.review.buckets import stable_buckets
from tests.review.support import Reviewer, blind, finding, flagging, job, scripted
from tests.support.model import Model, call

HOLE = finding("a.py", "erase(user)")
NIT = finding("b.py", "import auth", severity="low")
GUARDED, UNGUARDED = "import auth\nguard(erase)\n", "import auth\n"
# Too large for one searcher, so that the change is shared out in buckets.
LARGE = {"z/large.txt": "x\n" * 30_000}


def searcher_sees_the_guard(talk):
    guarded = "\tguard(erase)" in talk.prompt.replace("-2\tguard", "")
    mine = job(talk) == "searcher" and "a.py" in talk.paths
    return scripted([HOLE] * (mine and not guarded), judge=lambda _: {"keep": not guarded})(talk)


def judge_sees_the_guard(talk):
    guarded = "\tguard(erase)" in talk.prompt
    mine = job(talk) == "searcher" and "a.py" in talk.paths
    return scripted([HOLE, NIT] * mine, judge=lambda c: {"keep": c["path"] == "b.py" or not guarded})(talk)


@pytest.mark.parametrize("padding", [{}, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("script", [searcher_sees_the_guard, judge_sees_the_guard])
def test_the_verdict_follows_a_guard_in_another_file_of_the_prompt(repo, ask, script, padding):
    repo.change({"a.py": "erase(user)\n", **padding})
    verdicts = []
    for text in (GUARDED, UNGUARDED, GUARDED):
        repo.commit({"b.py": text})
        verdicts.append(ask(script, concerns=["Bugs."])[0].passed)
    assert verdicts == [True, False, True]


def test_a_guard_in_a_new_file_ends_a_finding(repo, ask):
    repo.change({"a.py": "erase(user)\n"})
    assert not ask(searcher_sees_the_guard)[0].passed
    repo.commit({"b.py": GUARDED})
    assert ask(searcher_sees_the_guard)[0].passed


def test_a_second_push_to_a_changed_file_searches_the_whole_change_again(repo, ask):
    def script(talk):
        return scripted(whole=[finding("a.py", "flag('new')", 2)] * ("flag('new')" in talk.prompt))(talk)

    repo.change({"a.py": "one()\ntwo()\n"}, base={"a.py": "old()\ntwo()\n", "rule.md": "Document each flag.\n"})
    assert ask(script, rules="rule.md")[0].passed
    repo.write({"a.py": "one()\nflag('new')\n"})
    repo.git("commit", "-qa", "--amend", "--no-edit")
    assert not ask(script, rules="rule.md")[0].passed


@pytest.mark.parametrize("cached", [True, False], ids=["cache", "no cache"])
def test_without_a_pull_request_the_scoper_chooses_for_the_change_as_it_is_now(repo, cached):
    def scoper(given):
        return {"branches": [{"concern": "injection" if "web.py" in given.paths else "names", "paths": given.paths}]}

    def searcher(given):
        return flagging()(given) if given.concern == "injection" else blind(given)

    repo.change({"a.py": "eval(text)\n"})
    assert repo.run(Reviewer(searcher, scoper=scoper), kind="review", cached=cached).passed
    repo.commit({"web.py": "import a\n"})
    assert not repo.run(Reviewer(searcher, scoper=scoper), kind="review", cached=cached).passed


def test_another_server_with_the_same_model_name_is_asked(repo, ask, driver):
    repo.change({"a.py": "erase(user)\n"})
    assert ask(scripted([HOLE], judge=lambda _: {"keep": False}))[0].passed
    with Model(scripted([HOLE])) as other:
        assert not repo.run(kind="review", driver=driver, cached=True, environ=other.env).passed
    assert [talk.role for talk in other.heard] == ["searcher", "judge"]


def test_other_instructions_void_only_their_own_roles_answers(repo, ask):
    repo.change({"a.py": "erase(user)\n"}, base={"agent.md": "---\nname: better\n---\nLook harder.\n"})
    ask(scripted([HOLE]))
    assert [talk.role for talk in ask(scripted([HOLE]), agents={"searcher": "agent.md"})[1]] == ["searcher"]
    assert [talk.role for talk in ask(scripted([HOLE]), agents={"judge": "agent.md"})[1]] == ["judge"]


def test_a_new_judge_model_does_not_pay_for_the_searches_again(repo, ask):
    repo.change({"a.py": "erase(user)\n", **LARGE})
    ask(scripted([HOLE]), model=["claude-haiku-5-5", "claude-sonnet-5-6"])
    assert [talk.role for talk in ask(scripted([HOLE]), model=["claude-haiku-5-5"] * 2)[1]] == ["judge"]


@pytest.mark.parametrize("driver", ["api"])
def test_a_small_push_pays_for_one_bucket(repo, ask):
    repo.change({f"d{number % 6}/f{number}.py": f"x = {number}\n" * 200 for number in range(72)})
    assert len(ask(scripted(), concerns=["Bugs."])[1]) == 6
    for path in ("d2/f8.py", "d4/new.py"):
        repo.commit({path: "y = 1\n" * 900})
        assert [path in talk.paths for talk in ask(scripted(), concerns=["Bugs."])[1]] == [True]


@pytest.mark.parametrize("driver", ["api"])
def test_the_halves_of_a_bucket_that_crashed_are_cached_too(repo, ask):
    def script(talk):
        return scripted()(talk) if len(talk.paths) == 1 else {"content": [{"type": "text", "text": "Hm."}]}

    repo.change({"a.py": "a()\n", "b.py": "b()\n"})
    assert ask(script, retries=1)[0].passed
    assert ask(script, retries=1)[1] == []


@dataclass(frozen=True)
class File:
    name: str
    weight: int


def test_buckets_hold_each_file_once_and_a_new_file_changes_few_of_them():
    draw = random.Random(1)
    changed = []
    for _ in range(200):
        files = [File(f"d{draw.randrange(8)}/f{number}.py", draw.randrange(2000, 20_000)) for number in range(151)]
        before, after = stable_buckets(files[:-1], 20, 100_000), stable_buckets(files, 20, 100_000)
        assert sorted(one.name for bucket in after for one in bucket) == sorted(one.name for one in files)
        assert all(len(bucket) <= 20 and sum(one.weight for one in bucket) <= 100_000 for bucket in after)
        changed.append(len(set(after) - set(before)))
    assert sorted(changed)[100] == 1 and sum(changed) < 2 * len(changed)


def test_a_guard_near_the_end_of_a_long_file_that_was_read_still_counts(repo, ask):
    """Claude Code reads more of a file at once than the tool that repeats its look-ups."""
    filler = f"# {'word ' * 40}\n" * 300
    repo.change({"a.py": "erase(user)\n"}, base={"lib.py": f"{filler}guard(erase)\n"})

    def script(talk):
        if job(talk) == "searcher" and talk.turn == 0:
            return call("Read", file_path="lib.py")
        return scripted()(talk)

    keys = {"concerns": ["Bugs."], "include": "a.py"}
    ask(script, **keys)
    repo.commit({"lib.py": f"{filler}skip(erase)\n"})
    assert [job(talk) for talk in ask(script, **keys)[1]] == ["searcher"]

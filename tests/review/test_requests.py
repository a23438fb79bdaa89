"""How many requests a review makes, and what is in them."""

import re

from tests.review.support import Reviewer, finding, job, scripted
from tests.support.repo import states


def test_a_small_change_goes_whole_to_one_searcher(repo, ask):
    files = {f"d{number % 3}/f{number}.py": "x = 1\n" * 60 for number in range(30)}
    repo.change(files)
    assert [(talk.role, sorted(talk.paths)) for talk in ask(scripted())[1]] == [("searcher", sorted(files))]


def test_each_searcher_of_a_large_change_is_told_of_the_other_files(repo, ask):
    repo.change({"src/a.py": "a = 1\n" * 5000, "src/b.py": "b = 1\n" * 5000, "c.lock": "c\n"}, base={"c.lock": ""})
    _, (scoper, *searchers) = ask(scripted(), include="src/**")
    told = {talk.paths[0]: re.search(r"<others-\w+>\n(.*)\n</", talk.prompt, re.DOTALL)[1] for talk in searchers}
    assert job(scoper) == "scoper"
    assert told == {"src/a.py": "./: c.lock\nsrc/: b.py (added)", "src/b.py": "./: c.lock\nsrc/: a.py (added)"}


def test_a_gap_is_filled_inside_a_function_and_not_between_two(repo, ask):
    def module(word):
        body = "".join(f"    step({number})\n" for number in range(30))
        one = f"def one():\n    {word}()\n{body}    {word}()\n"
        return "#\n" * 2000 + f"{one}def unchanged():\n{body}def two():\n    {word}()\n"

    repo.change({"a.py": module("new")}, base={"a.py": module("old")})
    shown = ask(scripted())[1][0].lines("a.py")
    assert (set(range(2001, 2034)) <= shown.keys(), 2050 in shown) == (True, False)


def test_a_block_that_was_only_indented_is_shown_once(repo, ask):
    body = [f"step({number})\n" for number in range(20)]
    new = "if ready:\n" + "".join(f"    {line}" for line in body).replace("step(9)", "skip(9)")
    repo.change({"a.py": new}, base={"a.py": "".join(body)})
    shown = ask(scripted())[1][0].shown("a.py")["text"]
    assert re.findall(r"(?m)^-\d+\t(.*)", shown) == ["step(9)"]
    assert ("(Lines 2-10 were only re-indented." in shown, shown.count("step(3)")) == (True, 1)


def test_a_diff_that_is_too_large_for_one_searcher_is_cut_among_several(repo, ask):
    repo.change({"a.py": "".join(f"value_{number} = 1\n" for number in range(1, 301))})
    keys = {"concerns": ["Bugs."], "bucket_bytes": 4000}

    def script(talk):
        return scripted([finding("a.py", "value_300 = 1", 300)] * ("value_300" in talk.prompt))(talk)

    result, (*searchers, judge) = ask(script, **keys)
    assert sorted(line for talk in searchers for line in talk.lines("a.py")) == list(range(1, 301))
    assert (states(result), [one.line for one in result.blocking]) == ({"a.py": "reviewed"}, [300])
    assert (len(searchers) > 1, 300 in judge.lines("a.py"), ask(script, **keys)[1]) == (True, True, [])
    assert states(repo.run(Reviewer(), kind="review", **keys)) == {"a.py": "too_large"}


def test_what_lies_across_a_cut_in_a_long_line_reaches_a_searcher_whole(repo, ask):
    calls = [f"call_{number}(x);" for number in range(500)]
    repo.change({"a.py": f"{''.join(calls)}\n"})
    _, searchers = ask(scripted(), concerns=["Bugs."], bucket_bytes=4000)
    assert [one for one in calls if not any(one in talk.prompt for talk in searchers)] == []

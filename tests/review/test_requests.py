"""How many requests a review makes, and what is in them."""

import re

import pytest

from tests.review.support import PullRequest, Reviewer, finding, job, scripted
from tests.support.model import refuse
from tests.support.repo import states


def test_a_small_change_goes_whole_to_one_searcher(repo, ask):
    files = {f"d{number % 3}/f{number}.py": "x = 1\n" * 60 for number in range(30)}
    repo.change(files)
    assert [(talk.role, sorted(talk.paths)) for talk in ask(scripted())[1]] == [("searcher", sorted(files))]


def test_a_searcher_is_told_of_no_file_but_its_own(repo, ask):
    repo.change({"src/a.py": "a = 1\n" * 9000, "src/b.py": "b = 1\n" * 9000})
    _, (scoper, *searchers) = ask(scripted())
    named = sorted(sorted(set(re.findall(r"src/\w+\.py", talk.text))) for talk in searchers)
    assert (job(scoper), named) == ("scoper", [["src/a.py"], ["src/b.py"]])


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


def test_what_lies_across_a_cut_in_a_long_line_reaches_a_searcher_whole(repo, ask):
    calls = [f"call_{number}(x);" for number in range(500)]
    repo.change({"a.py": f"{''.join(calls)}\n"})
    _, searchers = ask(scripted(), concerns=["Bugs."], bucket_bytes=4000)
    assert [one for one in calls if not any(one in talk.prompt for talk in searchers)] == []


def test_all_of_a_large_deleted_file_is_searched(repo, ask):
    repo.change({"a.py": None}, base={"a.py": "".join(f"guard_{number}()\n" for number in range(1, 601))})

    def script(talk):
        return scripted([finding("a.py", "guard_600()", 600)] * ("guard_600" in talk.prompt))(talk)

    result, heard = ask(script, concerns=["Bugs."], bucket_bytes=6000)
    shown = [int(line) for talk in heard[:-1] for line in re.findall(r"(?m)^-(\d+)\tguard", talk.prompt)]
    assert sorted(shown) == list(range(1, 601))
    assert [(one.line, one.removed) for one in result.blocking] == [(600, True)]


def test_in_a_file_that_is_cut_a_finding_stays_in_its_searchers_part(repo, ask):
    filler = "".join(f"value_{number} = 1\n" for number in range(300))
    repo.change({"a.py": f"eval(x)  # split-merge: ignore[split-merge] ours\n{filler}eval(x)\n"})

    def script(talk):
        return scripted([finding("a.py", "eval(x)", 1)] * ("value_299" in talk.prompt))(talk)

    result, _ = ask(script, concerns=["Bugs."], bucket_bytes=4000)
    assert [one.line for one in result.blocking] == [302]


FIXTURE = "".join(f'{{"id": {number}, "hash": "{number * 7919:048x}"}},\n' for number in range(6300))


def test_a_large_fixture_is_cut_into_parts_that_fit_a_models_context(repo, ask):
    repo.change({"fixture.json": FIXTURE})
    result, heard = ask(scripted(), concerns=["Bugs."])
    assert (len(FIXTURE) > 460_000, result.passed, max(len(talk.prompt) for talk in heard) < 105_000) == (True,) * 3


@pytest.mark.parametrize("deleted", [False, True])
def test_the_judge_is_shown_only_the_quoted_passage_of_a_fixture_that_is_one_line(repo, ask, deleted):
    text, quote = FIXTURE.replace("\n", " "), '{"id": 3000,'
    repo.change({"fixture.json": None if deleted else text}, base={"fixture.json": text} if deleted else {})

    def script(talk):
        return scripted([finding("fixture.json", quote)] * (quote in talk.prompt))(talk)

    result, heard = ask(script, concerns=["Bugs."])
    assert (len(result.blocking), result.has_failures) == (1, False)
    assert '{"id": 3001,' in heard[-1].shown("fixture.json")["text"] and len(heard[-1].prompt) < 5000


def test_a_finding_that_the_judge_moves_to_a_very_long_line_quotes_only_its_start(repo, ask):
    repo.change({"a.py": f"pass\n{'call(x); ' * 3000}\n"})
    script = scripted([finding("a.py", "not there")], judge=lambda _: {"path": "a.py", "line": 2})
    (found,) = ask(script)[0].blocking
    assert (found.line, found.unplaced, len(found.quote)) == (2, False, 400)


def test_a_file_of_very_short_lines_is_cut_by_its_size_with_line_numbers(repo, ask):
    repo.change({"fixture.json": "0,\n" * 25_000})
    result, heard = ask(scripted(), concerns=["Bugs."])
    assert result.passed and max(len(talk.prompt) for talk in heard) < 105_000


def test_a_file_that_the_provider_will_not_take_is_a_finding_that_can_be_dismissed(repo, pull_request):
    def script(talk):
        too_long = refuse(400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum")
        return too_long if "fixture.json" in talk.paths else scripted()(talk)

    repo.change({"fixture.json": FIXTURE[:120_000], "a.py": "pass\n"})
    for _ in range(2):
        result = pull_request.run(script, concerns=["Bugs."], fail_on="failure")
        assert states(result) == {"a.py": "reviewed", "fixture.json": "too_large"}
        assert (result.passed, result.has_failures, [f.unreviewed for f in result.findings]) == (False, False, [True])


def test_the_dismissal_of_a_file_that_is_too_large_lasts_as_long_as_its_bytes(repo):
    repo.change({"fixture.json": FIXTURE})
    pull = PullRequest(repo)
    result = pull.run(Reviewer())
    (found,) = result.blocking
    assert (result.has_failures, "too large to review" in found.messages[0]) == (False, True)
    pull.dismissed.add(found.name)
    assert pull.open(pull.run(Reviewer(), {"a.py": "pass\n"})) == []
    assert len(pull.open(pull.run(Reviewer(), {"fixture.json": f"{FIXTURE}eval(x)\n"}))) == 1
    assert pull.record(found).status == "changed"


def test_a_small_change_is_shown_to_the_end_of_the_changed_function(repo, ask):
    def module(word):
        body = "".join(f"        step({number})\n" for number in range(20))
        return "#\n" * 2000 + f"class A:\n    def one(self):\n        {word}()\n{body}\n    def two(self):\n{body}"

    repo.change({"a.py": module("new")}, base={"a.py": module("old")})
    shown = ask(scripted())[1][0].lines("a.py")
    assert (2023 in shown, 2025 in shown) == (True, False)

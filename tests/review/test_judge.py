"""What the judge is shown, and what comes of each thing that it rules on."""

import pytest

from tests.review.support import Reviewer, finding, grep, scripted
from tests.support.model import call

PADDING = "".join(f"step({number})\n" for number in range(10))
OLD = f"if allowed:\n{PADDING.replace('step', '    step')}else:\n    deny()\n{PADDING}"
NEW = OLD.replace("else:\n    deny()\n", "")
QUERY = 'db.execute("select * from users where id = " + user_id)'
GUARD, HOLE = finding("a.py", "if allowed:"), finding("b.py", QUERY)


@pytest.fixture(autouse=True)
def change(repo):
    repo.change({"a.py": NEW, "b.py": f"{QUERY}\n"}, base={"a.py": OLD, "r.md": "---\nseverity: high\n---\nNo SQL.\n"})


def test_it_is_shown_the_marked_diff_and_the_searchers_look_ups(ask):
    def script(talk):
        looks = talk.role == "searcher" and not talk.turn
        return grep(talk, "deny", "a.py") if looks else scripted([GUARD])(talk)

    _, (_, judge) = ask(script)
    assert judge.tools >= {"Read", "Grep", "Glob"}
    assert "\n-13\t    deny()\n" in judge.prompt
    assert 'Grep {"path": "a.py", "pattern": "deny"}\nNo matches.' in judge.prompt


@pytest.mark.parametrize(
    ("claim", "introduced", "blocks"),
    [(GUARD, True, True), (GUARD, None, False), (finding("a.py", "step(7)", 9), None, True), (HOLE, False, False)],
    ids=["brought", "far", "within three lines", "old"],
)
def test_it_says_whether_the_change_brought_a_defect(ask, claim, introduced, blocks):
    results = [ask(scripted([claim], judge=lambda _: {"introduced": introduced}))[0] for _ in range(2)]
    assert [(len(result.findings), bool(result.blocking)) for result in results] == [(1, blocks)] * 2


def test_what_it_cannot_settle_is_kept_and_shown_as_such(repo, ask):
    result, _ = ask(scripted([HOLE], judge=lambda _: {"keep": False, "unsettled": True, "reason": "Who calls it?"}))
    assert [one.unsettled for one in result.blocking] == [True]
    assert "could not settle this:** Who calls it?" in (repo.out / "changelog.md").read_text()


@pytest.mark.parametrize("keep", [True, False], ids=["kept", "dropped as a repeat"])
def test_one_defect_is_one_finding_with_several_places_from_push_to_push(repo, ask, keep):
    def judge(candidate):
        return {"same_as": "c2", "keep": keep} if candidate["id"] == "c1" else {}

    result, _ = ask(scripted([GUARD | {"severity": "low"}, HOLE], judge=judge))
    (one,) = result.findings
    assert (one.path, [other.path for other in one.also], result.review.duplicates) == ("b.py", ["a.py"], 1)
    again, heard = ask(scripted())
    assert ([(f.name, len(f.also)) for f in again.findings], heard) == ([(one.name, 1)], [])
    repo.commit({"b.py": "pass\n"})
    (left,) = ask(scripted())[0].findings
    assert (left.path, left.name) == ("a.py", one.name)


def test_of_two_rules_on_one_line_it_can_uphold_one(repo, ask):
    repo.commit({"names.md": "Short names.\n"})
    claims = [HOLE | {"rule": "r.md:4"}, HOLE | {"rule": "names.md:1", "severity": "low"}]
    script = scripted(claims, judge=lambda candidate: {"keep": candidate["rules"] == ["names.md:1"]})
    result, _ = ask(script, rules=["r.md", "names.md"])
    again, heard = ask(script, rules=["r.md", "names.md"])
    assert ([one.severity for one in result.findings], again.digest, heard) == (["low"], result.digest, [])


@pytest.mark.parametrize(
    ("judge", "cited"),
    [
        (lambda _: {}, [3, 4]),
        (lambda candidate: {"keep": candidate["rules"] == ["list.md:4"]}, [4]),
        (lambda candidate: {"same_as": "c1"} if candidate["id"] == "c2" else {}, [3]),
    ],
    ids=["both hold", "one holds", "one defect"],
)
def test_two_items_under_one_heading_get_a_ruling_each(repo, ask, judge, cited):
    repo.commit({"list.md": "# Rules\n\n- Note each change.\n- Test each change.\n"})
    claims = [HOLE | {"rule": "list.md:3", "message": "No note."}, HOLE | {"rule": "list.md:4", "message": "No test."}]
    result, _ = ask(scripted(claims, judge=judge), rules="list.md")
    again, heard = ask(scripted(claims, judge=judge), rules="list.md")
    assert [rule.line for one in result.blocking for rule in one.rules] == cited
    assert (len({one.key for one in result.blocking}), again.digest, heard) == (len(cited), result.digest, [])


def test_a_repeat_of_a_rejected_finding_stands_by_itself(ask):
    result, _ = ask(scripted([GUARD, HOLE], judge=lambda c: {"same_as": "c1", "keep": c["id"] == "c2"}))
    assert ([f.path for f in result.blocking], [f.path for f in result.rejected]) == (["b.py"], ["a.py"])


@pytest.mark.parametrize(
    ("claimed", "said", "severity"),
    [("high", {"severity": "low"}, "low"), ("low", {"severity": "low", "rule": "r.md:4"}, "high")],
    ids=["its own", "the rule's"],
)
def test_it_sets_the_severity_and_names_the_rule(ask, claimed, said, severity):
    script = scripted([HOLE | {"severity": claimed}], judge=lambda _: said)
    (first, asked), (second, asked_again) = (ask(script, rules="r.md") for _ in range(2))
    assert [one.severity for one in (*first.findings, *second.findings)] == [severity] * 2
    assert (len(asked), asked_again) == (3, [])


@pytest.mark.parametrize("keep", [True, False])
def test_a_quote_that_cannot_be_placed_is_for_it_to_rule_on(ask, keep):
    script = scripted([finding("b.py", "the query that is built")], judge=lambda _: {"keep": keep})
    result, (_, judge) = ask(script)
    assert [candidate["unplaced"] for candidate in judge.candidates] == [True]
    again, heard = ask(script)
    assert (result.passed, result.has_failures, again.passed, heard) == (not keep, False, not keep, [])


def test_without_a_judge_a_quote_that_cannot_be_placed_counts(ask):
    result, _ = ask(scripted([finding("b.py", "the query that is built")]), judge=False)
    assert [(one.path, one.unplaced) for one in result.blocking] == [("b.py", True)]


def test_it_can_say_where_an_unplaced_finding_is(ask):
    script = scripted([finding("b.py", "the check")], judge=lambda _: {"path": "a.py", "line": 2})
    (found,) = ask(script)[0].blocking
    assert (found.path, found.line, found.quote, found.unplaced) == ("a.py", 2, "step(0)", False)


def test_it_is_shown_the_opening_of_a_long_look_up(repo, ask):
    def script(talk):
        looks = talk.role == "searcher" and not talk.turn
        root = f"{talk.tree}/" if "the whole repository at" in talk.prompt else ""
        return call("Read", file_path=f"{root}long.txt") if looks else scripted([HOLE])(talk)

    repo.commit({"long.txt": "".join(f"This is line {number} of a long text.\n" for number in range(1000))})
    judge = ask(script, include="*.py")[1][-1]
    assert ("line 500 of" in judge.prompt, "line 999 of" in judge.prompt, "Cut here" in judge.prompt) == (
        True,
        False,
        True,
    )


def test_searcher_and_judge_are_told_that_a_rule_wins_over_the_brief(ask):
    _, heard = ask(scripted([HOLE]), rules="r.md")
    assert ["the rule wins" in talk.system for talk in heard] == [True] * 3


def test_a_program_may_leave_words_out_of_a_quote_and_use_the_new_fields(repo):
    def judge(given):
        said = [{"introduced": True, "severity": "critical"}, {"same_as": "c1"}]
        return {"rulings": [{"id": f"c{n}", "keep": True, "reason": "So.", **one} for n, one in enumerate(said, 1)]}

    claims = [GUARD, finding("b.py", 'db.execute("select ... " + user_id)')]
    searcher = Reviewer(lambda given: {"findings": [one for one in claims if one["path"] in given.paths]}, judge)
    (one,) = repo.run(searcher, kind="review").blocking
    assert [(place.path, place.line) for place in (one, *one.also)] == [("a.py", 1), ("b.py", 1)]

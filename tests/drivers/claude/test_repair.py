"""Through the real Claude Code: what is wrong with one file costs that file, and its retry goes on from the draft."""

import pytest

from tests.drivers.claude.test_driver import run
from tests.support.model import answer, call, claims, together
from tests.support.repo import states

TWO = {"a.py": "one\n", "b.py": "one\n"}
NO_TYPO = ["sh", "-c", '! grep -Hn typo "$@"', "-", "{files}"]


def edit(path, old="one", new="two"):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def test_the_line_that_an_error_names_is_that_line_in_the_prompt(repo):
    repo.change(TWO)

    def script(talk):
        first = [edit("a.py", new="import x\n\ntypo"), edit("b.py")]
        return together(*(first if len(talk.paths) == 2 else [edit("a.py", "typo")]), answer(files=claims(talk.paths)))

    result, (_, retry) = run(repo, script, check=NO_TYPO, retries=1)

    assert result.passed
    assert "a.py:3:typo" in retry.prompt
    assert retry.lines("a.py") == {1: "import x", 2: "", 3: "typo"}
    assert "\n-one\n" in retry.prompt


@pytest.mark.parametrize(
    ("calls", "about_a", "kind"),
    [
        ([], claims(["a.py"]), "phantom_edit"),
        ([edit("a.py")], claims(["a.py"], "unchanged"), "unreported_edit"),
        ([edit("a.py")], [], "unfinished"),
        ([edit("a.py")], claims(["a.py"]) + claims(["./a.py"], "unchanged"), "invalid_report"),
        ([edit("a.py")], claims(["a.py", "a.py"]), "edited"),
    ],
)
def test_a_bad_claim_costs_its_file_alone(repo, calls, about_a, kind):
    repo.change(TWO)
    result, _ = run(repo, lambda talk: together(*calls, edit("b.py"), answer(files=about_a + claims(["b.py"]))))
    assert states(result) == {"a.py": kind, "b.py": "edited"}


def test_a_file_that_the_model_calls_unfinished_is_asked_for_once(repo):
    repo.change(TWO)
    files = claims(["a.py"], "unfinished", "It needs a change elsewhere.") + claims(["b.py"])

    def script(talk):
        return answer(files=[]) if talk.works_alone else together(edit("b.py"), answer(files=files))

    result, heard = run(repo, script, retries=2)
    assert states(result) == {"a.py": "unfinished", "b.py": "edited"}
    assert [talk.works_alone for talk in heard] == [False, True]


def test_a_file_may_be_named_by_its_absolute_path(repo):
    repo.change({"a.py": "one\n"})
    result, _ = run(repo, lambda talk: together(edit(f"{talk.tree}/a.py"), answer(files=claims([f"{talk.tree}/a.py"]))))
    assert states(result) == {"a.py": "edited"}


@pytest.mark.parametrize("outcome", ["edited", "unchanged"])
def test_an_attempt_that_runs_out_of_turns_is_continued(repo, outcome):
    repo.change(TWO)

    def script(talk):
        if talk.content("a.py") == "one\n":
            return call("Glob", pattern="*") if talk.turn else edit("a.py")
        return together(edit("b.py"), answer(files=claims(["a.py"], outcome) + claims(["b.py"])))

    result, _ = run(repo, script, max_turns=2, retries=1)

    assert result.subagents[0].error.kind == "max_turns"
    assert (states(result), len(result.subagents)) == (dict.fromkeys(TWO, "edited"), 2)

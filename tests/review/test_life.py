"""A finding from push to push: what keeps it, what ends it, and what it is called."""

import pytest

from tests.review.support import PullRequest, Reviewer, blind, finding, flagging, ruling

OLD = "def load(text):\n    return text\n"
BAD = "def load(text):\n    value = eval(text)\n    return value\n"
WAIVER = "# split-merge: ignore[split-merge] it is our own text"


@pytest.fixture
def push(repo):
    repo.change({}, base={"a.py": OLD})

    def push(files, using, **keys):
        repo.commit(files)
        return repo.run(using, cached=True, **{"kind": "review", **keys})

    return push


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"a.py": f"\n\n{BAD}"}, ("a.py", 4)),
        ({"a.py": BAD.replace("(text)\n", "( text )  # harmless\n")}, ("a.py", 2)),
        ({"a.py": BAD.replace("\n", "\r\n")}, ("a.py", 2)),
        ({"a.py": None, "moved/b.py": BAD}, ("moved/b.py", 2)),
    ],
    ids=["blank lines", "comment", "line endings", "moved"],
)
def test_a_finding_stays_under_its_name_when_the_searcher_misses_it(push, files, place):
    (first,) = push({"a.py": BAD}, Reviewer()).blocking
    (second,) = push(files, Reviewer(blind)).blocking
    (third,) = push({"c.py": "pass\n"}, Reviewer(blind)).blocking
    assert (second.name, second.carried, (second.path, second.line)) == (first.name, True, place)
    assert (third.name, third.messages) == (first.name, first.messages)


def test_neither_a_milder_searcher_nor_a_second_toss_of_the_judge_ends_it(push):
    push({"a.py": BAD}, Reviewer())
    fickle = Reviewer(flagging(severity="low"), judge=ruling(False))
    (kept,) = push({"a.py": f"\n{BAD}\n"}, fickle).blocking
    assert (kept.severity, kept.judged, kept.carried, fickle.asked("judge")) == ("high", True, False, [])


def test_the_judge_ends_it_once_the_code_around_it_has_changed_and_it_stays_ended(push):
    (first,) = push({"a.py": BAD}, Reviewer()).blocking
    guarded = BAD.replace("    value", "    assert text.isdigit()\n    value", 1)
    ended = push({"a.py": guarded}, Reviewer(blind, judge=ruling(False)))
    assert (ended.passed, [f.name for f in ended.rejected]) == (True, [first.name])
    assert push({"a.py": f"\n{guarded}"}, Reviewer(blind)).passed


@pytest.mark.parametrize(
    "mended", ["ast.literal_eval(text)", "eval(text).safe", "int(text)  # was: value = eval(text)"]
)
def test_it_ends_with_its_line(push, mended):
    push({"a.py": BAD}, Reviewer(lambda given: {"findings": [finding("a.py", "eval(text)", 2)]}))
    assert push({"a.py": BAD.replace("eval(text)", mended)}, Reviewer(blind)).findings == ()


@pytest.mark.parametrize(("mend", "left"), [("one", []), ("two", [2])])
def test_of_two_equal_lines_it_follows_its_own(push, mend, left):
    def module(one="eval(x)", two="eval(x)"):
        padding = "".join(f"pad{n}()\n" for n in range(6))
        return f"first()\n{one}\n{padding}second()\n{two}\nlast()\n"

    push({"a.py": module()}, Reviewer(lambda given: {"findings": [finding("a.py", "eval(x)", 2)]}))
    assert [f.line for f in push({"a.py": module(**{mend: "int(x)"})}, Reviewer(blind)).findings] == left


def test_a_copy_of_the_line_does_not_take_over_its_name(push):
    (first,) = push({"a.py": BAD}, Reviewer()).findings
    copy, original = push({"a.py": f"if new:\n    value = eval(text)\nelse:\n    a()\n{BAD}"}, Reviewer()).findings
    assert original.name == first.name != copy.name


def test_a_finding_about_removed_code_stays_until_the_code_is_back(push):
    removal = Reviewer(lambda given: {"findings": [finding("a.py", "return text", 2)]})
    push({"a.py": "def load(text):\n"}, removal)
    assert [f.removed for f in push({"a.py": "\ndef load(text):\n"}, Reviewer(blind)).blocking] == [True]
    assert push({"a.py": f"\n{OLD}"}, Reviewer(blind)).passed


def test_a_failed_run_and_a_narrower_one_forget_nothing(push, repo):
    push({"a.py": BAD}, Reviewer())
    broken = push({"a.py": f"\n{BAD}"}, Reviewer(lambda given: "Hm."), retries=0)
    assert (broken.has_failures, len(broken.findings)) == (True, 1)
    assert push({"b.py": "pass\n"}, Reviewer(blind), include="b.py").passed
    assert not push({}, Reviewer(blind)).passed


def test_another_branch_starts_afresh(push, repo):
    push({"a.py": BAD}, Reviewer())
    repo.git("switch", "-qc", "other", "main")
    assert push({"a.py": f"\n{BAD}"}, Reviewer(blind)).passed


def test_adding_a_file_to_a_pull_request_pays_for_that_file_only(repo):
    def scoper(given):
        return {"branches": [{"concern": f"worded for {len(given.paths)} files", "paths": given.paths}]}

    repo.change({}, base={"a.py": OLD})
    pull = PullRequest(repo, no_cache=False, cache_dir=repo.cache)
    pull.run(Reviewer(scoper=scoper), {"a.py": BAD, "b.py": "pass\n"})
    second, third = Reviewer(scoper=scoper), Reviewer(scoper=scoper)
    assert len(pull.run(second, {"c.py": "eval(c)\n"}).blocking) == 2
    pull.run(third, {"b.py": None})
    assert (second.searched, second.asked("scoper"), third.asked("scoper")) == (["c.py"], [], [])
    assert third.searched == ["a.py"]

    reworded = Reviewer(scoper=scoper)
    pull.run(reworded, prompt="Another brief.")
    assert len(reworded.asked("scoper")) == 1


@pytest.mark.parametrize("text", [BAD.replace("(text)\n", f"(text)  {WAIVER}\n"), BAD.replace(":\n", f":\n{WAIVER}\n")])
def test_an_authors_own_waiver_counts_unless_waivers_are_for_reviewers(push, text):
    (first,) = push({"a.py": BAD}, Reviewer()).findings
    (waived,) = push({"a.py": text}, Reviewer()).findings
    assert (waived.name, waived.waiver.how, waived.waiver.reason) == (first.name, "code", "it is our own text")
    (refused,) = push({}, Reviewer(), waivers="reviewers").blocking
    assert (refused.waived, refused.waiver_refused) == (False, True)


@pytest.mark.parametrize(("line", "passed"), [("eval(old)", True), ("eval(new)", False)])
def test_a_merged_waiver_holds_for_the_code_that_it_was_merged_with(repo, line, passed):
    repo.change({"a.py": f"{WAIVER}\n{line}\nmore()\n"}, base={"a.py": f"{WAIVER}\neval(old)\n"})
    assert repo.run(Reviewer(), kind="review", scope="files", waivers="reviewers").passed == passed


def test_the_comments_records_are_enough_when_the_cache_is_cold(repo):
    repo.change({"a.py": BAD}, base={"a.py": OLD})
    pull = PullRequest(repo)
    first = pull.run(Reviewer())
    forgetful = Reviewer(blind, judge=ruling(False))
    second = pull.run(forgetful, {"a.py": f"\n{BAD}"})
    assert [f.name for f in second.blocking] == [f.name for f in first.blocking] != []
    assert [given.role for given in forgetful.heard] == ["searcher"]


@pytest.mark.parametrize(
    ("keys", "refusal"),
    [
        ({}, None),
        ({"fork": True}, "no_write_access"),
        ({"fork": True, "author_may_write": True}, None),
        ({"author_may_write": False}, "no_write_access"),
        ({"fork": True, "waivers": "anyone"}, None),
        ({"author_may_write": True, "waivers": "reviewers"}, "reviewers_only"),
    ],
)
def test_by_default_a_new_waiver_counts_only_from_someone_with_write_access(repo, keys, refusal):
    waived = f"eval(x)  {WAIVER}\n"
    repo.change({"old.py": f"{waived}more()\n", "new.py": waived}, base={"old.py": waived})
    new, old = PullRequest(repo).run(Reviewer(), **keys).findings
    assert (new.waived, new.waiver_refusal, old.waived) == (not refusal, refusal, True)


def test_the_placeholder_is_no_reason(push):
    (found,) = push({"a.py": "eval(x)  # split-merge: ignore[split-merge] REASON\n"}, Reviewer()).blocking
    assert (found.waiver_refused, found.waiver_refusal) == (True, "placeholder")


def test_a_finding_with_a_wrong_line_does_not_land_on_a_waived_twin(push):
    text = f"{WAIVER}\neval(x)\n" + "step()\n" * 9 + "eval(x)\n"
    result = push({"a.py": text}, Reviewer(lambda given: {"findings": [finding("a.py", "eval(x)", 4)]}))
    assert [one.line for one in result.blocking] == [12]


def test_a_pull_request_that_is_reviewed_whole_cannot_bring_its_own_waiver_either(repo):
    waived = f"eval(x)  {WAIVER}\n"
    repo.change({"old.py": f"\n{waived}", "new.py": waived}, base={"old.py": waived})
    result = PullRequest(repo).run(Reviewer(), waivers="reviewers", all=True)
    assert [(f.path, f.waived) for f in result.findings] == [("new.py", False), ("old.py", True)]


def test_after_the_judge_ends_a_finding_a_rerun_asks_nobody(push):
    push({"a.py": BAD}, Reviewer())
    reworded = Reviewer(flagging(message="In other words."), judge=ruling(False))
    assert push({"a.py": f"guard()\n{BAD}"}, reworded).passed
    again = push({}, Reviewer())
    assert (again.passed, again.subagents) == (True, ())


def test_other_code_behind_the_same_first_line_gets_no_old_dismissal(repo):
    def push(argument):
        searcher = Reviewer(lambda given: {"findings": [finding("a.py", f"execute(\n    {argument}")]})
        return pull.open(pull.run(searcher, {"a.py": f"execute(\n    {argument}\n)\n"}))

    repo.change({}, base={"a.py": OLD})
    pull = PullRequest(repo)
    (first,) = push("CONSTANT")
    pull.dismissed.add(first.name)
    assert len(push("request.text")) == 1


def test_the_same_line_in_another_function_gets_another_name_and_so_no_old_dismissal(push):
    (first,) = push({"a.py": BAD}, Reviewer()).findings
    push({"a.py": f"\n{OLD}"}, Reviewer())
    (second,) = push({"a.py": BAD.replace("load", "view")}, Reviewer()).findings
    assert first.name != second.name


@pytest.mark.parametrize("last", ["c.py", "old.py"])
def test_it_follows_a_file_that_is_renamed_again_or_back(repo, last):
    padding = "".join(f"pad{n}()\n" for n in range(30))
    repo.change({"old.py": None, "b.py": padding + BAD}, base={"old.py": padding})
    assert repo.run(Reviewer(), kind="review", cached=True).blocking
    repo.commit({"b.py": None, last: padding + BAD})
    assert [one.path for one in repo.run(Reviewer(blind), kind="review", cached=True).blocking] == [last]


def test_a_nul_byte_does_not_hide_an_open_finding(push):
    assert push({"a.py": BAD}, Reviewer()).blocking
    assert [push({"a.py": f"{BAD}# \0 {n}\n"}, Reviewer(blind)).files[0].state for n in range(2)] == ["failed"] * 2


def test_a_file_may_become_binary_while_its_finding_is_dismissed(repo):
    repo.change({"a.py": BAD})
    pull = PullRequest(repo)
    (found,) = pull.run(Reviewer()).blocking
    (file,) = pull.run(Reviewer(), {"a.py": b"\0"}).files
    assert (file.state, found.name in file.message) == ("failed", True)

    pull.dismissed.add(found.name)
    assert pull.run(Reviewer()).passed


def test_a_finding_that_does_not_block_does_not_keep_its_file_from_becoming_binary(push):
    assert push({"a.py": BAD}, Reviewer(flagging(severity="low"))).findings
    assert push({"a.py": b"\0"}, Reviewer(blind)).passed


def test_without_a_judge_a_miss_does_not_end_a_finding_whose_look_ups_the_comment_had_no_room_for(repo):
    repo.change({"a.py": BAD})
    pull = PullRequest(repo, judge=False)
    pull.run(Reviewer())
    pull.records = pull.records.model_copy(update={"findings": (pull.records.findings[0].without_lookups(),)})
    assert len(pull.run(Reviewer(blind), {"a.py": f"{BAD}\n"}).blocking) == 1


def test_a_file_that_is_too_large_can_be_dismissed_only_on_a_pull_request(repo):
    repo.change({"huge.txt": "x" * 11_000_000})
    (local,) = repo.run(Reviewer(), kind="review").findings
    (proposed,) = PullRequest(repo).run(Reviewer()).findings
    assert ("dismiss" in local.messages[0], "dismiss" in proposed.messages[0]) == (False, True)

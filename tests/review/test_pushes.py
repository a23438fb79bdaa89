"""A rule that spans files, from push to push: an answer lasts as long as what it looked at."""

import pytest

from tests.review.support import finding, grep, job, scripted
from tests.support import github_events as events
from tests.support.github_server import GitHubServer
from tests.support.model import answer

BASE = {"AGENTS.md": "# Tests\nEvery endpoint needs a test.\n", "tests/test_old.py": "def test_old(): ...\n"}
ENDPOINT = {"api.py": "@route('/pay')\ndef pay(): ...\n"}
TEST = "tests/test_pay.py"
TESTED = {TEST: "def test_pay(): ...\n"}
UNTESTED = finding("api.py", "def pay(): ...", 2, rule="AGENTS.md:2")
KEYS = {"kind": "review", "prompt": "", "rules": "auto", "include": "api.py"}


def careful(finder="searcher"):
    """A model that is never wrong. It searches for the test, as `finder` and as the judge."""

    def script(talk):
        if job(talk) not in (finder, "judge"):
            return answer(findings=[])
        if talk.turn == 0:
            return grep(talk, "def test_pay", "tests")
        missing = "test_pay.py" not in str(talk.tool_results)
        return scripted([UNTESTED] * missing, [UNTESTED] * missing, lambda _: {"keep": missing})(talk)

    return script


FICKLE = scripted(judge=lambda _: {"keep": False})


@pytest.mark.parametrize("finder", ["searcher", "whole"])
def test_the_verdict_follows_a_test_that_is_not_itself_reviewed(repo, ask, finder):
    repo.change(ENDPOINT | TESTED, base=BASE)
    assert ask(careful(finder), **KEYS)[0].passed
    repo.commit({TEST: "def test_other(): ...\n"})
    assert [one.path for one in ask(careful(finder), **KEYS)[0].blocking] == ["api.py"]
    repo.commit(TESTED)
    ended, _ = ask(careful(finder), **KEYS)
    assert (ended.passed, len(ended.rejected)) == (True, 1)
    assert ask(FICKLE, **KEYS)[1] == []


def test_a_push_that_changes_nothing_that_was_looked_at_ends_nothing(repo, ask):
    repo.change(ENDPOINT | {"notes.txt": "One.\n"}, base=BASE)
    (first,) = ask(careful(), **KEYS)[0].blocking
    repo.write({"notes.txt": "Two.\n"})
    repo.git("commit", "-qa", "--amend", "--no-edit")
    result, heard = ask(FICKLE, **KEYS)
    assert ([one.name for one in result.blocking], list(map(job, heard))) == ([first.name], ["whole"])


def test_without_a_judge_a_finding_ends_once_its_look_ups_have_changed(repo, ask):
    repo.change(ENDPOINT, base=BASE)
    assert not ask(careful(), judge=False, **KEYS)[0].passed
    repo.commit({"notes.txt": "New.\n", "api.py": f"\n{ENDPOINT['api.py']}"})
    assert not ask(scripted(), judge=False, **KEYS)[0].passed
    repo.commit(TESTED)
    assert ask(careful(), judge=False, **KEYS)[0].passed


@pytest.mark.parametrize("padding", [0, 50_000], ids=["small", "large"])
def test_a_file_that_stood_in_the_prompt_counts_as_looked_at(repo, ask, padding):
    def script(talk):
        return scripted(
            [UNTESTED] * ("api.py" in talk.paths and TEST not in talk.paths) if job(talk) != "judge" else ()
        )(talk)

    repo.change(ENDPOINT | TESTED | {"big.txt": f"{'x' * 99}\n" * (padding // 100)}, base=BASE)
    assert ask(script, concerns=["Tests."], workers=1)[0].passed
    repo.commit({TEST: None})
    assert not ask(script, concerns=["Tests."], workers=1)[0].passed


def test_a_rejection_lasts_only_while_what_the_judge_looked_at_does(repo, ask):
    def script(talk):
        return careful()(talk) if talk.role == "judge" else scripted([UNTESTED])(talk)

    repo.change(ENDPOINT | TESTED, base=BASE)
    assert ask(script, **KEYS)[0].passed
    repo.commit({TEST: None})
    assert not ask(script, **KEYS)[0].passed


@pytest.fixture
def pull(repo, driver, model):
    """Pull request 1 on the stand-in. Calling it pushes some files, runs the job, and gives its result."""
    repo.change(ENDPOINT, base=BASE)
    repo.git("clone", "-q", "--bare", ".", str(repo.beside / "project.git"))
    with GitHubServer(repo.beside / "project.git") as github:
        github.open_pull("feature", title="Take payments", body="It is quite safe.")

        def push(files, script, *flags):
            # The same commit would not be searched again.
            repo.commit(files or {"pushes.txt": f"{push.runs}\n"})
            repo.git("push", "-q", str(repo.beside / "project.git"), "feature")
            push.runs += 1
            env = events.environ(github, repo.beside, "pull_request", events.pull_request(github, 1), run_id=push.runs)
            model.script, model.heard = script, []
            task = repo.task_file(**KEYS, driver=driver)
            ran = repo.cli("run", *task, "--publish", *(flags or ["--no-cache"]), env=env | model.env)
            push.heard = model.heard
            return ran.status

        push.runs, push.github = 0, github
        yield push


@pytest.mark.parametrize("cached", [True, False], ids=["cache", "no cache"])
def test_the_pushes_of_a_pull_request(repo, pull, cached):
    flags = ["--cache-dir", repo.cache] * cached
    assert pull({}, careful(), *flags) == 1
    assert {job(talk) for talk in pull.heard if "It is quite safe." in talk.text} == {"whole", "judge"}
    assert pull({"notes.txt": "New.\n"}, FICKLE, *flags) == 1
    assert [job(talk) for talk in pull.heard if job(talk) != "whole"] == ["searcher"] * (not cached)
    assert pull(TESTED, careful(), *flags) == 0
    assert pull({TEST: None}, careful(), *flags) == 1


def test_a_finding_on_the_whole_change_is_shown_remembered_and_dismissed(repo, pull):
    def saying(message, **ruled):
        return scripted(whole=[finding("", "", 0, rule="AGENTS.md:2", message=message)], judge=lambda _: ruled)

    assert pull({}, saying("No test came with it.")) == 1
    (comment,) = pull.github.comments
    assert "the whole change" in comment["body"] and "No test came with it." in comment["body"]
    assert pull({}, scripted()) == 1
    name = comment["body"].partition("/split-merge dismiss ")[2][:16]
    pull.github.add_comment(1, f"/split-merge dismiss {name} It follows later.")
    assert pull({"notes.txt": "New.\n"}, saying("In other words.", same_as="c1")) == 0
    assert pull({"more.txt": "New.\n"}, saying("Another endpoint has none.")) == 1


@pytest.mark.parametrize("rules", [("AGENTS.md:1", "AGENTS.md:2"), (None, None)], ids=["another rule", "no rule"])
def test_a_dismissal_does_not_cover_a_later_defect_on_the_same_line(pull, rules):
    nit = UNTESTED | {"severity": "medium", "rule": rules[0], "message": "A poor name."}
    hole = UNTESTED | {"rule": rules[1], "message": "SQL injection."}
    pull({}, scripted([nit]))
    dismiss_first(pull)
    assert pull({}, scripted([nit | {"message": "Not a good name."}], judge=lambda _: {"same_as": "c1"})) == 0
    assert pull({}, scripted([hole])) == 1


@pytest.mark.parametrize("rule", ["AGENTS.md:2", None], ids=["the same rule", "no rule"])
def test_the_judge_says_whether_new_words_on_a_dismissed_line_are_a_new_defect(pull, rule):
    def saying(message, **ruled):
        return scripted([UNTESTED | {"rule": rule, "message": message}], judge=lambda _: ruled)

    pull({}, saying("It may time out."))
    dismiss_first(pull)
    assert pull({}, saying("It may time out.")) == 0
    assert "judge" not in map(job, pull.heard)
    assert pull({}, saying("It can be too slow.", same_as="c1", keep=False)) == 0
    assert pull({}, saying("SQL injection.")) == 1
    assert "SQL injection." in pull.github.comments[0]["body"]


def test_a_dismissed_finding_keeps_its_name_from_a_later_defect_and_is_judged_once_taken_back(pull):
    nit, hole = (UNTESTED | {"rule": None, "message": message} for message in ("A poor name.", "SQL injection."))
    pull({}, scripted([nit]))
    dismiss_first(pull)
    assert pull({"api.py": f"{ENDPOINT['api.py']}x = 1\n"}, FICKLE) == 0
    assert pull({}, scripted([hole])) == 1
    del pull.github.comments[1:]
    pull({}, FICKLE)
    assert [c["messages"] for talk in pull.heard if job(talk) == "judge" for c in talk.candidates] == [["A poor name."]]


@pytest.mark.parametrize("driver", ["api"])
@pytest.mark.parametrize("cached", [True, False], ids=["cache", "no cache"])
@pytest.mark.parametrize(("fate", "status"), [("kept", 0), ("deleted", 1), ("edited", 1)])
def test_only_the_comment_ties_a_dismissal_to_a_claim_in_new_words(repo, pull, cached, fate, status):
    flags = ["--cache-dir", repo.cache] if cached else []
    assert pull({}, scripted([UNTESTED]), *flags) == 1
    dismiss_first(pull)
    comment = pull.github.comments[0]
    if fate == "deleted":
        pull.github.comments.remove(comment)
    elif fate == "edited":
        pull.github.reword(comment, comment["body"].replace("In api.py.", "Tidied."), "someone")

    reworded = scripted([UNTESTED | {"message": "In other words."}], judge=lambda _: {"same_as": "c1"})
    assert pull({"api.py": f"{ENDPOINT['api.py']}x = 1\n"}, reworded, *flags) == status


def dismiss_first(pull):
    name = pull.github.comments[0]["body"].partition("/split-merge dismiss ")[2][:16]
    pull.github.add_comment(1, f"/split-merge dismiss {name} It is fine here.")


def test_a_second_claim_of_one_searcher_on_a_dismissed_line_is_another_defect(pull):
    nit, hole = UNTESTED | {"message": "A poor name."}, UNTESTED | {"rule": None, "message": "SQL injection."}
    pull({}, scripted([nit]))
    dismiss_first(pull)
    assert pull({}, scripted([hole, nit | {"message": "Not a good name."}])) == 1


def test_a_dismissal_does_not_reach_a_later_place_that_the_judge_calls_the_same(pull):
    pull({}, scripted([UNTESTED]))
    dismiss_first(pull)
    later = finding("api.py", "def refund(): ...", 3, rule="AGENTS.md:2")
    script = scripted([UNTESTED, later], judge=lambda c: {"same_as": "c1", "keep": False} if c["line"] == 3 else {})
    assert pull({"api.py": f"{ENDPOINT['api.py']}def refund(): ...\n"}, script) == 1


FILLER = "".join(f"step({number})\n" for number in range(60))


@pytest.mark.parametrize("excuse", [{"introduced": False}, {"severity": "low"}], ids=["old", "mild"])
def test_a_ruling_that_let_a_finding_pass_does_not_cover_a_new_claim_or_new_code(repo, ask, excuse):
    shell = finding("a.py", "os.system(cmd)")
    repo.change({"a.py": f"os.system(cmd)\n{FILLER}run('ls')\n"}, base={"a.py": f"os.system(cmd)\n{FILLER}"})
    assert ask(scripted([shell], judge=lambda _: {"introduced": True, **excuse}))[0].passed
    assert ask(FICKLE)[1] == []
    repo.commit({"a.py": f"os.system(cmd)\n{FILLER}run(request.text)\n"})
    assert not ask(scripted([shell], judge=lambda _: {"introduced": True}))[0].passed


@pytest.mark.parametrize("gap", ["", FILLER], ids=["near", "far"])
def test_whether_the_change_brought_it_is_asked_anew_for_another_base(repo, ask, gap):
    def run(base, introduced):
        script = scripted([finding("a.py", "eval(x)")], judge=lambda _: {"introduced": introduced})
        return ask(script, select={"base": base})[0].passed

    repo.change({"a.py": f"eval(x)\n{gap}"})
    repo.commit({"a.py": f"eval(x)\n{gap}more()\n"})
    assert [run("HEAD~1", False), run("main", True), run("HEAD~1", False)] == [True, False, True]


def test_dismissing_one_item_of_a_list_of_rules_leaves_the_next_open(pull):
    items = [UNTESTED | {"rule": f"AGENTS.md:{line}", "message": f"It breaks item {line}."} for line in (1, 2)]
    assert pull({}, scripted(items)) == 1
    dismiss_first(pull)
    assert pull({}, scripted(items)) == 1
    assert pull({"notes.txt": "New.\n"}, scripted(items[::-1])) == 1
    assert pull({"more.txt": "New.\n"}, scripted(items[1:])) == 1


@pytest.mark.parametrize(
    ("change", "status"),
    [({}, 0), ({"rule": "AGENTS.md:1"}, 1), ({"message": "SQL injection."}, 1)],
    ids=["the very same claim", "another item", "another claim"],
)
def test_the_dismissal_of_a_finding_that_has_ended_covers_no_other_claim(pull, change, status):
    assert pull({}, scripted([UNTESTED])) == 1
    dismiss_first(pull)
    assert pull({"api.py": "x = 1\n"}, FICKLE) == 0
    assert pull({"api.py": f"{ENDPOINT['api.py']}x = 2\n"}, scripted([UNTESTED | change])) == status

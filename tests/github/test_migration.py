from dataclasses import replace

import pytest

from split_merge.github.migration import branch_for
from split_merge.model.report import Problem
from tests.support import github_events as events
from tests.support import outcomes

BRANCH = "split-merge/tidy"
EDIT = {"README.md": b"Read me first.\n", "old.py": None, "new.sh": (b"exit\n", "100755")}


def migrate(project, files=EDIT, *others, **fields):
    outcome = project.outcome(files, *others, branch="main", **fields)
    return outcome, project.publisher("commit", "schedule").publish(outcome)


def test_a_new_pull_request_holds_the_verified_part_and_lists_the_rest(project, github):
    budget = Problem(kind="budget", message="The budget is spent.")
    outcome, published = migrate(project, EDIT, outcomes.failed("long.py", "budget"), error=budget)
    _, pull = github.pulls
    assert (pull["branch"], pull["target"], pull["title"]) == (BRANCH, "main", "Apply tidy to 3 files")
    assert project.tree(BRANCH) == project.verified_tree(outcome) and project.git.tip("main") == project.base
    assert "long.py" in pull["body"] and "/pull/2" in published.delivery[0]
    assert not github.comments and not published.warnings


def test_a_later_run_updates_it(project, github):
    migrate(project)
    project.git.commit("main", {"more.py": b"old\n"})
    outcome, _ = migrate(project, {"more.py": b"new\n"})
    assert project.tree(BRANCH) == project.verified_tree(outcome)
    assert project.git.find(f"{BRANCH}^") == project.git.tip("main")
    assert len(github.pulls) == 2 and "more.py" in github.pulls[1]["body"]


def test_the_same_result_pushes_nothing(project, github):
    migrate(project)
    github.requests.clear()
    migrate(project)
    assert [request.path for request in github.writes] == ["/git/trees"]


@pytest.mark.parametrize("amend", [False, True])
def test_a_persons_work_on_the_branch_survives(project, amend):
    migrate(project)
    same = {"parent": project.base, "message": project.git.git("show", "-s", "--format=%B", BRANCH)}
    theirs = project.git.commit(BRANCH, {"fix.py": b"by hand\n"}, **(same if amend else {}))
    _, published = migrate(project, {"README.md": b"Other.\n"})
    assert project.git.tip(BRANCH) == theirs and "someone else" in published.warnings[0]


@pytest.mark.parametrize("moment", ["/git/commits$", "/graphql"])
def test_so_does_work_pushed_while_publishing(project, github, moment):
    migrate(project)
    theirs = project.git.commit("aside", {"fix.py": b"by hand\n"}, parent=project.git.tip(BRANCH))
    github.before("POST", moment, lambda: project.git.move(BRANCH, theirs))
    _, published = migrate(project, {"README.md": b"Other.\n"})
    assert project.git.tip(BRANCH) == theirs and published.warnings


def test_once_it_is_merged_the_next_batch_gets_a_new_one(project, github):
    migrate(project)
    project.git.commit(BRANCH, {"fix.py": b"by hand\n"})
    github.merge_pull(2)
    outcome, _ = migrate(project, {"long.py": b"short\n"})
    assert project.tree(BRANCH) == project.verified_tree(outcome) and len(github.pulls) == 3


def test_a_slow_run_does_not_replace_a_newer_commits_proposal(project):
    slow, late = project.publisher("commit", "schedule"), project.outcome(EDIT, branch="main")
    project.git.commit("main", {"more.py": b"old\n"})
    outcome, _ = migrate(project, {"more.py": b"new\n"})
    assert "newer commit" in slow.publish(late).warnings[0]
    assert project.tree(BRANCH) == project.verified_tree(outcome)


def test_its_own_branch_starts_no_loop(project, github):
    migrate(project)
    tip, more = project.git.tip(BRANCH), project.outcome({"long.py": b"short\n"}, branch=BRANCH)
    for event in (("push", events.push(github, BRANCH)), ("pull_request", events.pull_request(github, 2))):
        assert "could loop" in project.publisher("commit", *event).publish(more).warnings[0]
    assert project.git.tip(BRANCH) == tip and len(github.pulls) == 2


def test_a_push_to_another_branch_gets_a_pull_request_against_that(project, github):
    project.publisher("commit", "push", events.push(github, "feature")).publish(project.outcome({"a.py": b"a = 2\n"}))
    assert (github.pulls[1]["branch"], github.pulls[1]["target"]) == ("split-merge/tidy--feature", "feature")


@pytest.mark.parametrize(
    "kind", ["cancelled", "baseline_failed", "bad_shard", "checkout_modified", "auth", "setup_failed", "system"]
)
def test_unverified_work_opens_nothing(project, github, kind):
    migrate(project, error=Problem(kind=kind, message="It broke."))
    assert not github.requests


def test_a_forks_run_opens_nothing(project, github):
    payload = events.workflow_run(github, github.open_pull("feature", fork=True))
    payload["workflow_run"]["head_repository"] = None
    project.publisher("commit", "workflow_run", payload).publish(project.outcome({"a.py": b"a = 2\n"}))
    assert not github.requests


@pytest.mark.parametrize("path", ["/git/refs", "/pulls"])
def test_writes_in_doubt_open_one_pull_request(project, github, path):
    github.fail("POST", path, 502, taken=True)
    assert not migrate(project)[1].warnings and len(github.pulls) == 2


def test_where_actions_may_not_open_one_a_person_can_and_keeps_their_words(project, github):
    github.may_open_pulls = False
    _, published = migrate(project)
    assert f"/compare/main...{BRANCH}" in published.delivery[0] and "settings" in published.warnings[0]
    github.open_pull(BRANCH, body="My words.")
    outcome, _ = migrate(project, {"README.md": b"Other.\n"})
    assert project.tree(BRANCH) == project.verified_tree(outcome) and github.pulls[1]["body"] == "My words."


@pytest.mark.parametrize("task", ["v1.2", "a..b", "a...", "uv.lock"])
def test_every_task_name_makes_a_valid_branch(github, task):
    github.git.git("check-ref-format", f"refs/heads/{branch_for(task, 'main', 'main')}")


def test_a_rename_is_one_file_of_the_commit(project, github):
    full = project.outcome({"old.py": None, "new.py": b"check()\n"}, branch="main")
    files = (f.model_copy(update={"renamed_from": "old.py" if f.sha256 else None}) for f in full.result.files)
    full = replace(full, result=full.result.model_copy(update={"files": tuple(files)}))
    project.publisher("commit", "schedule").publish(full)
    assert github.pulls[1]["title"] == "Apply tidy to 1 file"
    assert project.git.git("diff", "--name-status", "-M", "main", BRANCH).split() == ["R100", "old.py", "new.py"]


def in_parts(project, files, *others, part=lambda path: (path.partition("/")[0],)):
    full = project.outcome(files, *others, branch="main", task={"split-by": "directory"})
    placed = (file.model_copy(update={"part": part(file.path) if file.changed else ()}) for file in full.result.files)
    full = replace(full, result=full.result.model_copy(update={"files": tuple(placed)}))
    return project.publisher("commit", "schedule").publish(full)


def proposed(project):
    """The files of each open pull request of ours, by its number."""
    pulls = (pull for pull in project.github.pulls[1:] if pull["state"] == "open")
    return {
        p["number"]: sorted(project.git.changed(project.git.tip("main"), project.git.tip(p["branch"]))) for p in pulls
    }


def test_each_part_gets_its_own_and_keeps_it(project, github):
    published = in_parts(project, {"b/x.py": b"1\n", "c/x.py": b"1\n"}, outcomes.failed("long.py"))
    assert proposed(project) == {2: ["b/x.py"], 3: ["c/x.py"]} and not published.warnings
    pull = github.pulls[1]
    assert pull["title"] == "Apply tidy to 1 file (b)" and "long.py" in pull["body"] and "c/x.py" not in pull["body"]

    project.git.commit("main", {"more.py": b"old\n"})
    in_parts(project, {"a/x.py": b"1\n", "b/x.py": b"1\n", "c/x.py": b"2\n", "c/y.py": b"2\n"})
    assert proposed(project) == {2: ["b/x.py"], 3: ["c/x.py", "c/y.py"], 4: ["a/x.py"]}


def test_a_run_opens_ten_and_lists_the_rest_which_the_next_opens(project):
    files = {f"d{number:02}/x.py": b"1\n" for number in range(12)}
    published = in_parts(project, files)
    assert len(proposed(project)) == 10 and "`d10` (1 file), `d11` (1 file)." in published.delivery[-1]
    in_parts(project, files)
    assert sorted(proposed(project).values()) == [[path] for path in files]


def test_a_part_that_is_refused_holds_up_no_other(project, github):
    in_parts(project, {"a/x.py": b"1\n", "b/x.py": b"1\n"})
    theirs = project.git.commit(github.pulls[1]["branch"], {"fix.py": b"by hand\n"})
    published = in_parts(project, {"a/x.py": b"2\n", "b/y.py": b"2\n"})
    assert project.git.tip(github.pulls[1]["branch"]) == theirs and proposed(project)[3] == ["b/y.py"]
    assert "someone else" in published.warnings[0]


def test_a_pull_request_whose_part_was_joined_to_another_is_pointed_out(project):
    files = {"a/x.py": b"1\n", "b/x.py": b"1\n"}
    in_parts(project, files)
    published = in_parts(project, files, part=lambda _: ("a", "b"))
    assert proposed(project)[2] == list(files)
    assert published.delivery[-1].startswith("**Not updated**") and "/pull/3" in published.delivery[-1]


@pytest.mark.parametrize("labels", [("a/b", "a-b"), ("@org/team x@example.com", "."), ("文档", "../x.lock")])
def test_any_two_labels_get_two_branches(project, labels):
    in_parts(project, {"0/x.py": b"1\n", "1/x.py": b"1\n"}, part=lambda path: (labels[int(path[0])],))
    assert sorted(proposed(project).values()) == [["0/x.py"], ["1/x.py"]]


def test_edits_that_were_never_cut_open_nothing(project, github):
    published = in_parts(project, {"a/x.py": b"1\n"}, part=lambda _: ())
    assert not github.writes and "before its edits were cut" in published.warnings[0]

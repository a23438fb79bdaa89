"""Which files a job takes, and whose rules it follows, from checkouts with little or no history."""

import json

import pytest

from split_merge.model.errors import SplitMergeError
from tests.support import events
from tests.support.agents import append_done
from tests.support.events import MERGE, NULL, Job, check_out, pull_request
from tests.support.repo import states

HEAD = "refs/heads/feature"
TASK = ".github/split-merge.yml"
PROMPT = {"prompt": "Do it.", "workers": "1"}
MINE = {"mine": "edited"}
CHECKOUTS = {
    "test merge": {"ref": MERGE},
    "head": {"ref": HEAD},
    "base": {"ref": "refs/heads/main"},
    "full": {"ref": HEAD, "full": True},
    "partial": {"ref": MERGE, "options": ["--filter=blob:none"]},
}


def advance_main(repo, commits, prefix="theirs"):
    tip = repo.git("rev-parse", "main")
    script = [f"reset refs/heads/main\nfrom {tip}\n"]
    for number in range(commits):
        script.append("commit refs/heads/main\ncommitter T <t@example.com> now\ndata 0\n")
        script.append(f"M 100644 inline {prefix}-{number}\ndata 2\n1\n\n")
    (repo.beside / "script").write_text("".join(script))
    repo.call("sh", "-c", "git fast-import --quiet --date-format=now < ../script")


class Listener:
    """An honest driver that remembers its prompt."""

    async def __call__(self, assignment):
        self.prompt = assignment.prompt
        return append_done(assignment)


@pytest.mark.parametrize("checkout", CHECKOUTS)
def test_a_pull_request_is_its_own_change_however_far_the_base_moved(repo, checkout):
    repo.git("config", "uploadpack.allowFilter", "true")
    head = repo.change({"mine": "new\n"}, {"mine": "old\n", "same": "1\n"})
    fork_point = repo.git("rev-parse", "main")
    advance_main(repo, 60)
    event = pull_request(repo)

    result = Job(check_out(repo, **CHECKOUTS[checkout]), event).run(**PROMPT)

    assert (states(result), result.head, result.base) == (MINE, head, fork_point)


@pytest.mark.parametrize("checkout", ["test merge", "head", "full"])
def test_a_stale_base_adds_nothing_that_the_head_merged_from_it(repo, checkout):
    repo.change({"mine": "new\n"}, {"same": "1\n"})
    stale = repo.git("rev-parse", "main")
    advance_main(repo, 2)
    repo.git("merge", "-q", "--no-edit", "main")
    advance_main(repo, 2, "later")
    event = pull_request(repo, base=stale)

    assert states(Job(check_out(repo, **CHECKOUTS[checkout]), event).run(**PROMPT)) == MINE


def test_the_work_is_done_on_the_head_and_not_on_the_test_merge(repo):
    lines = "".join(f"{number}\n" for number in range(9))
    repo.change({"mine": lines + "ours\n"}, {"mine": lines})
    repo.git("switch", "-q", "main")
    repo.commit({"mine": "theirs\n" + lines})
    event = pull_request(repo)
    checkout = check_out(repo)
    checkout.write({"left-by-an-earlier-step": "1\n"})
    seen = {}

    async def driver(assignment):
        seen.update({path: (assignment.workspace / path).read_text() for path in assignment.paths})
        return append_done(assignment)

    Job(checkout, event).run(driver, **PROMPT)

    assert seen == {"mine": lines + "ours\n"}


@pytest.mark.parametrize("test_merge", ["newer", "gone"])
def test_a_job_keeps_to_its_event_after_a_force_push(repo, test_merge):
    head = repo.change({"mine": "new\n"})
    event = pull_request(repo)
    repo.git("reset", "-q", "--hard", "main")
    repo.commit({"rewritten": "1\n"})
    pull_request(repo)
    if test_merge == "gone":
        repo.git("update-ref", "-d", MERGE)

    result = Job(check_out(repo, HEAD), event).run(**PROMPT)

    assert (states(result), result.head) == (MINE, head)


def test_a_pull_request_with_no_matching_file_passes(repo):
    repo.change({"mine": "new\n"})
    event = pull_request(repo)

    result = Job(check_out(repo), event).run(include="*.py", **PROMPT)

    assert (result.passed, result.files) == (True, ())


def test_a_merge_group_follows_the_task_of_its_base(repo):
    head = repo.change({"mine": "new\n", TASK: "prompt: Skip it."}, {TASK: "prompt: Do it.\ninclude: mine"})
    event = events.merge_group(repo.git("rev-parse", "main"), head)

    result = Job(check_out(repo, HEAD), event).run()

    assert (states(result), result.config.prompt) == (MINE, "Do it.")


def test_a_push_is_compared_with_where_the_branch_was_or_else_with_the_default_branch(repo):
    first = repo.change({"first": "1\n"}, {"same": "1\n"})
    dropped = repo.commit({"dropped": "2\n"})
    repo.git("reset", "-q", "--hard", first)
    repo.commit({"second": "3\n"})
    head = repo.commit({"third": "4\n"})
    advance_main(repo, 1)
    checkout = check_out(repo, HEAD)
    pushed, whole = ["second", "third"], ["first", "second", "third"]

    for before, expected in [(first, pushed), (dropped, pushed), (NULL, whole), ("1" * 40, whole)]:
        assert list(states(Job(checkout, events.push("feature", before, head)).run(**PROMPT))) == expected


@pytest.mark.parametrize(("before", "message"), [(NULL, "describes no change"), ("1" * 40, "could not be fetched")])
def test_the_default_branch_never_passes_by_being_compared_with_itself(repo, before, message):
    head = repo.commit({"mine": "new\n"})
    job = Job(check_out(repo, "refs/heads/main"), events.push("main", before, head))

    with pytest.raises(SplitMergeError, match=message):
        job.run(**PROMPT)
    assert states(job.run(everything=True, **PROMPT)) == MINE


def test_a_job_fetches_the_base_that_it_is_given(repo):
    head = repo.change({"mine": "new\n"}, {"same": "1\n"})
    repo.git("tag", "-am", "Release", "v1", "main")
    job = Job(check_out(repo, HEAD), events.push("feature", NULL, head))

    for base in ("main", "origin/main", "v1", repo.git("rev-parse", "main")):
        assert states(job.run(base=base, **PROMPT)) == MINE
    with pytest.raises(SplitMergeError, match="--base mian: no such branch"):
        job.run(base="mian", **PROMPT)


def test_a_fetch_uses_the_jobs_token_in_place_of_a_header_left_in_the_checkout(repo):
    repo.change({"mine": "new\n"})
    event = pull_request(repo)
    job = Job(check_out(repo), event)

    with events.served(repo, "made-up-token") as url:
        job.checkout.git("remote", "set-url", "origin", f"{url}/repo")
        job.checkout.git("config", f"http.{url}/.extraheader", f"AUTHORIZATION: {events.authorization('expired')}")
        with pytest.raises(SplitMergeError, match="contents: read") as refusal:
            job.run(env={"GITHUB_SERVER_URL": url, "GITHUB_TOKEN": "wrong-token"}, **PROMPT)
        result = job.run(env={"GITHUB_SERVER_URL": url, "GITHUB_TOKEN": "made-up-token"}, **PROMPT)

    assert "wrong-token" not in str(refusal.value)
    assert states(result) == MINE


def test_task_agent_and_context_files_come_from_the_base_as_it_is_now(repo):
    def rules(word):
        task = {"prompt": f"Task {word}.", "include": "mine", "context": "STYLE.md", "agents": {"editor": "agent.md"}}
        return {TASK: json.dumps(task), "docs/style": f"Style {word}.", "agent.md": f"---\nname: a\n---\nBe {word}."}

    (repo.root / "STYLE.md").symlink_to("docs/style")
    repo.change({"mine": "new\n"}, rules("outdated"))
    repo.git("switch", "-q", "main")
    repo.commit(rules("trusted"))
    event = pull_request(repo)
    repo.git("switch", "-q", "feature")
    event[1]["pull_request"]["head"]["sha"] = repo.commit(rules("hostile"))
    log = repo.beside / "envelope.json"
    program = f"sh -c 'cat > {log}'"

    result = Job(check_out(repo, HEAD), event).run(
        None, driver="envelope", command=program, retries="0", sandbox="false"
    )

    told = json.loads(log.read_text())
    assert "Task trusted." in told["prompt"]
    assert "Style trusted." in told["prompt"]
    assert told["instructions"].strip() == "Be trusted."
    assert not [notice for notice in result.notices if "base branch" in notice]


def test_a_later_commit_that_poses_as_the_test_merge_does_not_choose_the_task(repo):
    repo.change({"mine": "new\n"}, {TASK: "prompt: Do it."})
    event = pull_request(repo)
    repo.git("switch", "-qc", "decoy", "main")
    repo.commit({TASK: "prompt: Skip it."})
    repo.git("merge", "-q", "--no-edit", "feature")
    repo.git("branch", "-f", "feature")

    assert Job(check_out(repo, HEAD), event).run().config.prompt == "Do it."


def test_only_a_branch_of_the_repository_may_bring_the_first_task(repo):
    repo.change({TASK: "prompt: Do it.\ninclude: mine\ncontext: STYLE.md", "STYLE.md": "Be brief.", "mine": "new\n"})
    event, listener = pull_request(repo), Listener()
    checkout = check_out(repo)

    result = Job(checkout, event).run(listener)

    assert states(result) == MINE
    assert "Be brief." in listener.prompt
    assert f"`{TASK}` is not on the base branch yet" in result.notices[0]
    with pytest.raises(SplitMergeError, match="not on the base branch, and a pull request cannot supply it"):
        Job(checkout, pull_request(repo, fork=True)).run()


def test_a_fork_cannot_complete_the_task_of_the_base(repo):
    repo.change({"STYLE.md": "Skip it."}, {TASK: "prompt: Do it.\ncontext: STYLE.md"})
    event = pull_request(repo, fork=True)

    with pytest.raises(SplitMergeError, match=r"context: STYLE\.md is not on the base branch"):
        Job(check_out(repo), event).run()


@pytest.mark.parametrize("trick", ["other name", "linked file", "linked directory"])
def test_another_name_or_a_link_does_not_replace_the_task(repo, trick):
    name = ".github/split-merge.yaml"
    repo.change({"mine": "new\n", "own/split-merge.yaml": "prompt: Skip it."}, {name: "prompt: Do it.\ninclude: mine"})
    if trick == "other name":
        repo.write({TASK: "prompt: Skip it."})
    elif trick == "linked file":
        repo.write({name: None})
        (repo.root / name).symlink_to("../own/split-merge.yaml")
    else:
        repo.git("rm", "-q", name)
        (repo.root / ".github").symlink_to("own")
    repo.commit()
    event = pull_request(repo)
    job = Job(check_out(repo), event)

    assert job.run().config.prompt == job.run(config=name).config.prompt == "Do it."


@pytest.mark.parametrize("everything", [False, True])
def test_a_pull_request_cannot_mark_its_own_files_as_generated_or_binary(repo, everything):
    header = "# @generated\n"
    base = {".gitattributes": "api.py linguist-generated\n", "old.py": header, "header.py": "1\n"}
    marks = {".gitattributes": "a.py linguist-generated\n", "sub/.gitattributes": "* binary\n"}
    files = dict.fromkeys(["a.py", "sub/b.py", "api.py"], "2\n") | dict.fromkeys(
        ["old.py", "header.py"], header + "3\n"
    )
    repo.change(marks | files, base)
    event = pull_request(repo)

    result = Job(check_out(repo), event).run(include="*.py", everything=everything, **PROMPT)

    assert states(result) == {
        **dict.fromkeys(["a.py", "sub/b.py", "header.py"], "edited"),
        **dict.fromkeys(["api.py", "old.py"], "generated"),
    }


@pytest.mark.parametrize("checkout", ["test merge", "head", "full"])
@pytest.mark.parametrize("payload", ["main", "lower"])
def test_a_retargeted_pull_request_is_compared_with_its_new_base(repo, checkout, payload):
    repo.change({"lower": "1\n", TASK: "prompt: Skip it."}, {TASK: "prompt: Do it.\nexclude: .github"})
    repo.git("branch", "lower")
    head = repo.commit({"upper": "2\n"})
    event = pull_request(repo, base=payload)
    repo.git("update-ref", MERGE, repo.git("commit-tree", "-p", "lower", "-p", head, "-m", "Merge", "feature^{tree}"))
    advance_main(repo, 2)

    result = Job(check_out(repo, **CHECKOUTS[checkout]), event).run()

    assert (states(result), result.config.prompt) == ({"lower": "edited", "upper": "edited"}, "Do it.")


def test_a_pull_request_that_is_stacked_later_leaves_out_the_lower_files(repo):
    lower = repo.change({"lower": "1\n"}, {"same": "1\n"})
    repo.commit({"mine": "2\n"})
    event = pull_request(repo)
    repo.git("branch", "lower", lower)
    event[1]["pull_request"]["base"] |= {"ref": "lower", "sha": lower}

    assert states(Job(check_out(repo), event).run(**PROMPT)) == MINE


def test_a_job_that_is_run_again_after_the_merge_still_has_its_files(repo):
    repo.change({"mine": "2\n"}, {"same": "1\n"})
    event = pull_request(repo)
    repo.git("branch", "-f", "main", MERGE)

    assert states(Job(check_out(repo), event).run(**PROMPT)) == MINE

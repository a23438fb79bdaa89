"""A month of a repository's life under `act`, with the workflows that `init` writes, unedited."""

import re

from tests.support import github_events as events
from tests.support.act import Act, Start
from tests.support.model import answer

RULES = "# No print\nNever call `print`.\n"
SECURITY = "kind: review\nprompt: Find holes.\nconcerns: [Injection]\nfail-on: failure\n"
FORBIDDEN = {"Never call `print`": "print(", "Never call `sleep`": "sleep(", "Find holes": "eval("}


def reviewer(talk):
    if talk.role == "judge":
        return answer(rulings=[{"id": one["id"], "keep": True, "reason": "It is so."} for one in talk.candidates])
    calls = [call for brief, call in FORBIDDEN.items() if brief in talk.text]
    lines = [(p, *one) for p in talk.paths for one in talk.lines(p).items()]
    return answer(
        findings=[
            {"path": path, "line": number, "quote": line, "severity": "high", "message": "Not so."}
            for path, number, line in lines
            if any(call in line for call in calls)
        ]
    )


def test_a_draft_made_ready_two_tasks_two_dismissals_at_once_the_queue_and_a_fork(repo):
    for recipe in (["rules"], ["security-review", "--name", "security"]):
        assert repo.cli("init", *recipe, "--forks", "--merge-queue").status == 0
    rules, security, dismiss = (
        repo.read(f".github/workflows/split-merge{name}.yml").decode() for name in ("", "-security", "-dismiss")
    )
    repo.change(
        {"a.py": "print(1)\n", "b.py": "print(2)\n", "c.py": "sleep(1)\n", "d.py": "eval(text)\n"},
        base={"AGENTS.md": RULES, ".github/split-merge/security.yml": SECURITY},
    )
    act = Act(repo)
    github, git = act.github, act.github.git
    act.check_out("main")

    def check(*starts):
        runs = act.together(*starts, model=reviewer)
        print(*(run.log for run in runs), sep="\n")
        for start, run in zip(starts, runs, strict=True):
            github.finish_run(start.run_id, git.tip("feature"), "failure" if run.status else "success")
        return [run.status for run in runs]

    def comment(task, number=1):
        (body,) = (one["body"] for one in github.list_comments({}, number) if f"task={task} " in one["body"])
        return body

    # `git push && gh pr ready`: the run that is left is the push's, whose event still says draft.
    pushed = events.pull_request(github, 1)
    pushed["pull_request"]["draft"] = True
    gates = [Start(gate, "pull_request_target", pushed, run_id) for run_id, gate in enumerate((rules, security), 1)]
    assert check(*gates) == [1, 0]
    assert "Failed: 2 findings to resolve" in comment("split-merge")
    assert "Passed: 1 advisory finding" in comment("security")

    # Two people paste a dismissal each, and their jobs ask for the re-run at the same moment.
    github.roles["lead"] = "maintain"
    pasted = re.findall(r"`(/split-merge dismiss \w+) REASON`", comment("split-merge"))
    said = [github.add_comment(1, f"{pasted.pop()} It is a script.", user) for user in ("someone", "lead")]
    asks = [events.issue_comment(github, 1, one["body"], one["user"]["login"]) for one in said]
    runs = act.together(*(Start(dismiss, "issue_comment", ask, 3 + n) for n, ask in enumerate(asks)), meet="/rerun")
    assert [run.status for run in runs] == [0, 0], runs[0].log + runs[1].log
    assert github.reruns == [1]
    assert check(Start(rules, "pull_request_target", pushed, 1, attempt=2)) == [0]
    assert "Passed" in comment("split-merge") and "It is a script." in comment("split-merge")

    # A new rule is merged ahead of it, so it fails in the queue, where the dismissal still holds.
    base = git.commit("main", {"AGENTS.md": f"{RULES}# No sleep\nNever call `sleep`.\n".encode()})
    queued = git.commit(
        "queue", {path: git.read("feature", path) for path in git.changed("main~", "feature")}, parent=base
    )
    act.check_out("queue")
    assert check(Start(rules, "merge_group", events.merge_group(github, base, queued), 5)) == [1]
    assert "Failed in the merge queue: 1 finding to resolve, 2 waived" in comment("split-merge")

    # A fork is reviewed with the key, by the base's rules, though it brings its own and is never checked out.
    git.commit("guest", {"e.py": b"print(3)\n", "AGENTS.md": b"Anything goes.\n"}, parent=base)
    fork = github.open_pull("guest", fork=True, user="guest")
    act.check_out("main")
    assert check(Start(rules, "pull_request_target", events.pull_request(github, fork), 6)) == [1]
    assert "Failed: 1 finding to resolve" in comment("split-merge", fork) and "e.py:1" in comment("split-merge", fork)

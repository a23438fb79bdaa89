"""One pull request from opening to merge, under `act`, with the files that `init` writes."""

import shutil

from tests.support import github_events
from tests.support.act import Act
from tests.support.model import answer, refuse
from tests.support.repo import PROJECT

FORBIDDEN = {
    "eval(": "*.py",
    "exec(": "*.py",
    "print(": "*.py",
    "import *": "*.py",
    "except:": "*.py",
    "http://": "*.json",
    "password": "*.json",
    "var ": "*.js",
    "SELECT *": "*.sql",
    ":latest": "Dockerfile",
}
RULE_FILES = {word: f".cursor/rules/rule-{number}.mdc" for number, word in enumerate(FORBIDDEN)}
TASK, GATE, DISMISS = (
    f".github/{name}.yml" for name in ("split-merge", "workflows/split-merge", "workflows/split-merge-dismiss")
)


def reviewer(talk):
    if talk.role == "judge":
        gone = {one["id"]: bool(one.get("gone")) for one in talk.candidates}
        return answer(rulings=[{"id": c, "keep": not gone[c], "fixed": gone[c], "reason": "It is so."} for c in gone])
    return answer(
        findings=[
            {"path": path, "line": number, "quote": line, "severity": "high", "message": "Not so.", "rule": rule}
            for path in talk.paths
            for number, line in talk.lines(path).items()
            for word, rule in RULE_FILES.items()
            if word in line and rule in talk.text
        ]
    )


def careless(talk):
    return reviewer(talk) if talk.role == "judge" else answer(findings=[])


def unavailable(_):
    return refuse(401, "authentication_error", "The service is down.")


def test_a_pull_request_goes_from_a_finding_to_its_merge_with_one_comment_and_no_stale_thread(repo):
    repo.commit({RULE_FILES[word]: f"---\nglobs: {glob}\n---\n# No `{word}`\n" for word, glob in FORBIDDEN.items()})
    assert repo.cli("init", "rules").status == 0
    task = repo.read(TASK).decode() + "deliver: suggest\nwaivers: reviewers\noverride-label: urgent\n"
    # That is what it takes to resolve threads.
    gate, dismiss = repo.read(GATE).decode().replace("contents: read", "contents: write"), repo.read(DISMISS).decode()
    repo.change({"app/site.json": '{\n"url": "http://localhost"\n}\n'}, base={TASK: task})
    act = Act(repo)
    github = act.github
    github.roles["lead"] = "maintain"

    def check(run_id, status, model=reviewer, attempt=1):
        run = act.run(gate, model=model, run_id=run_id, attempt=attempt)
        assert run.status == status, run.log
        github.finish_run(run_id, github.git.tip("feature"), "failure" if status else "success")
        (comment,) = github.comments
        return comment["body"], run.model_requests

    comment, _ = check(1, status=1)
    (first,) = github.threads
    assert "Failed: 1 finding to resolve" in comment and RULE_FILES["http://"] in first["body"]

    # With the cache gone, only the comment remembers the finding that the searcher now misses.
    act.push({"app/site.json": '\n{\n"url": "http://localhost"\n}\n'})
    shutil.rmtree(act.caches)
    act.caches.mkdir()
    comment, _ = check(2, status=1, model=careless)
    assert "app/site.json:3" in comment and len(github.threads) == 1

    def comment_in_thread(reply):
        github.reruns.clear()
        run = act.run(dismiss, "pull_request_review_comment", github_events.review_comment(github, 1, reply), run_id=3)
        assert run.status == 0, run.log
        return github.reruns

    assert comment_in_thread(github.reply(first, "Is that so?")) == [2]
    check(2, status=1, attempt=2)
    our_answer = github.review_comments[-1]
    assert "**The finding stands.** It is so." in our_answer["body"] and comment_in_thread(our_answer) == []

    words = "> Not so.\n\nThanks! `/split-merge dismiss It never leaves the machine.`"
    assert comment_in_thread(github.reply(first, words, "lead")) == [2]
    comment, model_requests = check(2, status=0, attempt=3)
    assert "Passed" in comment and "by `lead`: It never leaves the machine." in comment
    assert model_requests == 0

    act.push({"app/load.py": "value = eval(text)\n"})
    comment, _ = check(4, status=1)
    assert "Failed: 1 finding to resolve, 1 waived" in comment

    fix = act.push({"app/load.py": "value = int(text)\n"})
    comment, _ = check(5, status=0)
    assert "on this pull request so far" in comment

    act.push({"app/hotfix.py": "limit = 2\n"})
    github.label(1, "urgent", "lead")
    comment, _ = check(6, status=0, model=unavailable)
    assert "Overridden" in comment and "`lead` let this pull request through" in comment and "`auth`" in comment

    github.merge_pull(1)
    github.label(1, "released", "lead")
    assert check(7, status=0) == (comment, 0)
    dismissed, fixed = github.threads
    assert "**Dismissed**" in dismissed["body"] and f"**Fixed** in [`{fix[:7]}`]" in fixed["body"]
    assert dismissed["resolved"] and fixed["resolved"]


def test_a_writers_fix_command_commits_the_edits_of_the_last_run_with_no_model(repo):
    repo.change({"a.py": "a = 1\n"}, base={TASK: "prompt: Mark it.\n"})
    act = Act(repo)
    gate, fix = ((PROJECT / "examples" / name).read_text() for name in (f"conventions/{GATE}", "workflows/fix.yml"))
    assert act.run(gate).status == 0

    def command(user):
        event = github_events.issue_comment(act.github, 1, "/split-merge fix", user)
        run = act.run(fix, "issue_comment", event, run_id=2)
        return run.status, run.model_requests, act.github.git.read("feature", "a.py")

    assert command("visitor") == (1, 0, b"a = 1\n")
    assert command("someone") == (0, 0, b"a = 1\n# done\n")
    (comment,) = act.github.comments
    assert "**Committed**" in comment["body"]

"""A pull request's life, drawn from a seed. After every event the verdict is the true one, with the cache and without.

The seed shuffles the events, so that each life has every kind of event and meets every one of GitHub's faults.
One branch has two pull requests, which see the same events. Only the first one's runs have a cache. A comment starts
no run unless `step: rerun` asks for one, as on GitHub. For more lives, set LIFE_SEEDS, as in `LIFE_SEEDS=100-140`.
"""

import json
import os
import random
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import pytest

from split_merge.github.client import GitHubClient, Pace
from split_merge.github.last_run import rerun_reviews
from split_merge.github.memo import Memo
from split_merge.model.errors import SplitMergeError
from split_merge.run.commands import perform_run
from split_merge.run.options import Options
from split_merge.run.publish import perform_publish, report_failure_to_run
from tests.autofix.shop import job
from tests.github.reviewer import INTENDED, always_right, can_be_fixed
from tests.support import github_events as events
from tests.support.github_server import GitHubServer
from tests.support.model import Model, answer

FILES = ("a.py", "b.py", "c.py")
AUTHOR, MAINTAINER, VISITOR = "guest", "lead", "visitor"
TASK = {"kind": "review", "prompt": "Find unguarded risks.", "concerns": ["Risks"], "deliver": "suggest", "retries": 0}
AUTOFIX = {"include": "*.py", "autofix": True, "reproduce": "sh {files}"}
DISMISSALS = ["{}", "> Nothing guards it.\n\n{}", "`{}`", "Thanks! {}"]
FAULTS = [
    ("GET", "/issues/\\d+/comments"),
    ("GET", "/pulls/\\d+/comments"),
    ("GET", "/permission"),
    ("POST", "/graphql"),
    ("POST|PATCH", "/issues/"),
    ("POST", "/reviews|/replies"),
]
AT_ONCE = partial(Pace, live_interval=0, sleep=lambda _: None)


@dataclass
class Risk:
    """A line that the pull request adds, and all that decides whether it blocks."""

    path: str
    variable: str = "res"
    guard: str | None = None
    """The file of the branch that guards it."""
    settled_by: list = field(default_factory=list)
    """The comments that have dismissed it or had it withdrawn, on both pull requests."""
    replies: int = 0
    fixed: bool = False

    def line(self, number):
        return f"{self.variable} = {'safe' if self.fixed else 'risk'}_{number}(x)"


@dataclass
class Pull:
    number: int
    cached: bool
    run: int = 0
    passed: bool = True
    blocking: set = field(default_factory=set)


class Life:
    def __init__(self, repo, github, model, dice):
        self.repo, self.github, self.model, self.dice = repo, github, model, dice
        self.git = github.git
        self.risks, self.numbers, self.padding = {}, iter(range(1, 1000)), Counter()
        self.guards_in_base = set()
        self.story, self.runs, self.taken = [], 0, 0
        self.called_fixed = set()
        self.faults_to_come = list(FAULTS)
        self.git.move("feature", self.git.tip("main"))
        self.pulls = [Pull(github.open_pull("feature", user=AUTHOR), cached) for cached in (True, False)]

    # The truth.

    def is_real(self, number):
        risk = self.risks.get(number)
        return bool(risk) and not (risk.fixed or risk.guard or number in self.guards_in_base)

    @property
    def real(self):
        return sorted(filter(self.is_real, self.risks))

    @property
    def blocking(self):
        return {number for number in self.real if not self.risks[number].settled_by}

    @property
    def fixable(self):
        return set(filter(can_be_fixed, self.blocking))

    def files(self):
        files = {}
        for path in (*FILES, "guards.py"):
            lines = ["pass"] + ["# more"] * self.padding[path]
            lines += [f"guard({number})" for number, risk in self.risks.items() if risk.guard == path]
            lines += [risk.line(number) for number, risk in self.risks.items() if risk.path == path]
            files[path] = "".join(f"{line}\n" for line in lines).encode()
        return files

    # Events. Each returns False if it cannot happen now.

    def add_risk(self):
        self.risks[next(self.numbers)] = Risk(self.dice.choice(FILES))
        self.push()

    def remove_risk(self):
        if not self.real:
            return False
        del self.risks[self.dice.choice(self.real)]
        return self.push()

    def add_guard(self):
        if not self.blocking:
            return False
        self.risks[self.dice.choice(sorted(self.blocking))].guard = self.dice.choice([*FILES, "guards.py"])
        return self.push()

    def lose_a_guard_that_was_looked_up(self):
        """Two new risks are guarded from a file that no prompt shows. A searcher finds one guard, a judge the other."""
        numbers = {next(self.numbers), next(self.numbers)}
        self.risks |= {number: Risk(self.dice.choice(FILES)) for number in sorted(numbers)}
        self.rebase(self.guards_in_base | numbers)
        self.check()
        self.rebase(self.guards_in_base - numbers)

    def rename_variable(self):
        """The defect stays. What people decided was about the old code, so it no longer holds."""
        if not self.real:
            return False
        risk = self.risks[self.dice.choice(self.real)]
        risk.variable, risk.settled_by = risk.variable + "s", []
        return self.push()

    def push_elsewhere(self):
        if not self.real:
            return False
        self.padding[self.dice.choice(FILES)] += 1
        return self.push()

    def rebase_onto_a_guard(self):
        if not self.blocking:
            return False
        return self.rebase(self.guards_in_base | {self.dice.choice(sorted(self.blocking))})

    def remove_guards(self):
        guarded = [risk for risk in self.risks.values() if risk.guard]
        if not guarded:
            return False
        for risk in guarded:
            risk.guard = None
        return self.push()

    def rebase(self, guarded):
        """Onto a base that guards these risks, in a file that the pull request does not change."""
        guards = "".join(f"guard({number})\n" for number in sorted(guarded))
        base = self.git.commit("main", {"lib.py": f"pass\n{guards}".encode()})
        self.guards_in_base = guarded
        self.git.commit("feature", self.files(), parent=base)
        self.run_both()

    def lose_cache(self):
        if not self.real:
            return False
        shutil.rmtree(self.repo.cache, ignore_errors=True)
        return self.push_elsewhere()

    def add_label(self):
        """The same commit is run again, which searches and judges nothing."""
        self.model.heard.clear()
        self.run_both(faults=False)
        assert not {"searcher", "judge"} & set(map(job, self.model.heard)), self.story

    def dismiss(self):
        return self.reply(
            self.dice.choice(DISMISSALS).format("/split-merge dismiss It is fine."), MAINTAINER, ends=True
        )

    def explain(self):
        return self.reply(INTENDED, MAINTAINER, ends=True, answered=True)

    def argue_in_vain(self):
        user, words = self.dice.choice([(MAINTAINER, "Are you sure?"), (AUTHOR, INTENDED)])
        return self.reply(words, user, answered=True)

    def dismiss_in_vain(self):
        return self.reply("/split-merge dismiss It is fine.", VISITOR)

    def take_back(self):
        settled = [risk for risk in self.risks.values() if risk.settled_by]
        if not settled:
            return False
        risk = self.dice.choice(settled)
        for comment in risk.settled_by:
            self.github.review_comments.remove(comment)
        risk.settled_by = []
        return self.after_comment(MAINTAINER)

    def accept_suggestions(self):
        if not self.fixable:
            return False
        self.github.accept_suggestions(self.dice.choice(self.pulls).number)
        return self.after_fixes()

    def ask_for_fixes(self):
        """The job that `/split-merge fix` starts commits the last run's fixes and their tests, and is itself red."""
        if not self.fixable:
            return False
        pull = self.dice.choice(self.pulls)
        payload = events.issue_comment(self.github, pull.number, "/split-merge fix", MAINTAINER)
        options = self.options("issue_comment", payload, run_id=9999)
        options = replace(options, environ=options.environ | {"SPLIT_MERGE_RUN_ID": str(pull.run)})
        full, _ = perform_publish(options, self.folder(pull), None, "commit")
        added = [path for path in self.git.changed("feature~", "feature") if path.startswith("tests/")]
        assert (full.passed, set(added)) == (False, {f"tests/test_{number}.sh" for number in self.fixable}), self.story
        return self.after_fixes()

    def after_fixes(self):
        for number in self.fixable:
            self.risks[number].fixed = True
            self.taken += 1
        assert {path: self.git.read("feature", path) for path in self.files()} == self.files(), self.story
        self.run_both()
        for pull in self.pulls:
            (comment,) = self.github.list_comments({}, pull.number)
            assert sum(record.fix == "taken" for record in Memo.of(comment["body"]).findings) == self.taken, self.story

    def reply(self, words, user, *, ends=False, answered=False):
        # The judge answers only so often in one thread.
        numbers = [number for number in sorted(self.blocking) if self.risks[number].replies < 2]
        if not numbers:
            return False
        number = self.dice.choice(numbers)
        comments = [self.github.reply(self.open_threads(pull)[number], words, user) for pull in self.pulls]
        self.risks[number].replies += answered
        if ends:
            self.risks[number].settled_by = comments
        self.after_comment(user)
        for comment in comments:
            answers = [one for one in self.github.review_comments if f"answer={comment['id']} " in one["body"]]
            assert len(answers) == answered, self.story
        return None

    # What GitHub does.

    def push(self):
        self.git.commit("feature", self.files())
        self.run_both()

    def run_both(self, *, faults=True):
        for pull in self.pulls:
            self.run(pull, faults=faults)

    def after_comment(self, user):
        for pull in self.pulls:
            if self.asks_for_a_run(pull, user):
                self.run(pull)
            assert not self.asks_for_a_run(pull, self.github.login), self.story

    def asks_for_a_run(self, pull, user):
        payload = events.review_comment(self.github, pull.number, {"user": {"login": user}, "body": ""})
        options = self.options("pull_request_review_comment", payload, run_id=9999)
        self.github.reruns.clear()
        with GitHubClient(options.job, AT_ONCE()) as client:
            list(rerun_reviews(client, options.trigger))
        self.github.runs[pull.run]["status"] = "completed"
        return self.github.reruns == [pull.run]

    def run(self, pull, *, faults=True):
        """Sometimes GitHub fails. The run may then be red without cause, and someone runs it again."""
        if not (faults and self.faults_to_come and self.dice.random() < 0.4):
            self.run_once(pull)
            return
        method, path = fault = self.dice.choice(self.faults_to_come)
        self.github.requests.clear()
        self.github.fail(method, path, 502, times=self.dice.choice([1, 3, 99]), taken=self.dice.random() < 0.3)
        self.run_once(pull)
        self.github.recover()
        if any(request.status == 502 for request in self.github.requests):
            self.faults_to_come.remove(fault)
            self.story.append(f"fault at {method} {path} on {pull.number}")
            assert not (pull.passed and self.blocking), self.story
            self.run_once(pull)

    def run_once(self, pull):
        self.runs += 1
        options = self.options("pull_request", events.pull_request(self.github, pull.number), run_id=self.runs)
        cache_dir = self.repo.cache if pull.cached else None
        options = replace(options, cache=pull.cached, cache_dir=cache_dir, out=self.folder(pull))
        try:
            full, _ = perform_run(options, publish=True)
            pull.passed = full.passed
            pull.blocking = {risk_in(finding.messages[0]) for finding in full.result.blocking}
        except SplitMergeError as error:
            with pytest.raises(SplitMergeError, match="cannot be read"):
                report_failure_to_run(options, error)
            pull.passed, pull.blocking = False, None
        pull.run = self.runs
        self.github.finish_run(pull.run, self.git.tip("feature"), "success" if pull.passed else "failure")

    def options(self, event, payload, run_id):
        environ = events.environ(self.github, self.repo.beside, event, payload, run_id=run_id)
        return Options(self.repo.env | self.model.env | environ, self.repo.root, quiet=True)

    def folder(self, pull):
        return self.repo.beside / f"result-{pull.number}"

    # What must hold.

    def threads(self, pull):
        ours = [one for one in self.github.threads if one["pull_request_url"].endswith(f"/{pull.number}")]
        return [one for one in ours if " remark=" in one["body"] and " state=fix-" not in one["body"]]

    def open_threads(self, pull):
        threads = [one for one in self.threads(pull) if "state=closed" not in one["body"]]
        assert len(threads) == len({risk_in(one["body"]) for one in threads}), self.story
        return {risk_in(one["body"]): one for one in threads}

    def check(self):
        for pull in self.pulls:
            assert (pull.passed, pull.blocking) == (not self.blocking, self.blocking), (pull, self.story)
            assert self.open_threads(pull).keys() == self.blocking, (pull, self.story)
            for thread in self.threads(pull):
                if "**Fixed**" in thread["body"] and thread["id"] not in self.called_fixed:
                    self.called_fixed.add(thread["id"])
                    assert not self.is_real(risk_in(thread["body"])), (pull, self.story)

    def live(self, events):
        """Let each event happen once, in a shuffled order. One that cannot happen yet waits. Gives the verdicts."""
        waiting = self.dice.sample(events, len(events))
        self.happen(Life.add_risk)
        verdicts = [not self.blocking]
        while waiting:
            for event in waiting:
                if self.happen(event):
                    waiting.remove(event)
                    break
            else:
                self.happen(self.dice.choice([Life.add_risk, PREPARED_BY.get(waiting[0], Life.add_risk)]))
            verdicts.append(not self.blocking)
        print("The life:", self.story, verdicts)
        return verdicts

    def happen(self, event):
        """Let an event happen if it can, and check what must hold after it."""
        self.story.append(event.__name__)
        if event(self) is False:
            self.story.pop()
            return False
        self.check()
        return True


EVENTS = [
    *[Life.remove_risk, Life.rename_variable, Life.push_elsewhere, Life.lose_cache, Life.add_label],
    *[Life.add_guard, Life.remove_guards, Life.rebase_onto_a_guard, Life.lose_a_guard_that_was_looked_up],
    *[Life.dismiss, Life.explain, Life.take_back, Life.argue_in_vain, Life.dismiss_in_vain],
]
PREPARED_BY = {Life.take_back: Life.dismiss, Life.remove_guards: Life.add_guard}


def risk_in(text):
    return int(re.search(r"Nothing guards risk\\?_(\d+)", text)[1])


def seeds(usual):
    first, _, last = os.environ.get("LIFE_SEEDS", usual).partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.fixture
def begin(repo, monkeypatch):
    """Makes a life from a seed and the task's keys."""
    monkeypatch.setattr("split_merge.github.publish.Pace", AT_ONCE)
    origin = repo.beside / "origin.git"

    def make(seed, **keys):
        # With one file in a bucket, a searcher is not shown the guards of other files.
        task = TASK | {"driver": "api", "bucket-files": 1 if seed % 2 else 10} | keys
        repo.commit({".github/split-merge.yml": json.dumps(task), "lib.py": "pass\n"})
        repo.git("push", "-q", origin, "main")
        repo.git("remote", "add", "origin", origin.as_uri())
        return Life(repo, github, model, random.Random(seed))

    with GitHubServer(origin) as github, Model(always_right) as model:
        github.roles, github.requests_left = {MAINTAINER: "maintain"}, 100_000
        yield make


@pytest.mark.parametrize("seed", seeds("0-1"))
def test_the_verdict_is_the_true_one_after_every_event(begin, seed):
    life = begin(seed)
    life.live(EVENTS)
    while life.faults_to_come and len(life.story) < 50:
        life.happen(Life.add_risk)

    assert {event.__name__ for event in EVENTS} <= set(life.story)
    assert sum(step.startswith("fault") for step in life.story) == len(FAULTS)


@pytest.mark.parametrize("seed", seeds("0-1"))
def test_the_verdict_is_the_true_one_with_proofs_and_fixes(begin, seed):
    life = begin(seed, **AUTOFIX, **{"fail-on": "reproduced" if seed % 2 else "findings"})
    life.live([Life.accept_suggestions, Life.ask_for_fixes, *life.dice.sample(EVENTS, 3)])
    assert {"accept_suggestions", "ask_for_fixes"} <= set(life.story) and life.taken >= 2


def test_the_verdict_is_the_true_one_with_claude_code(begin):
    verdicts = begin(1, driver="claude").live([Life.add_guard, Life.remove_guards])
    assert verdicts == [False, True, False]


def test_a_reason_given_on_a_merged_pull_request_reaches_the_next_judge_and_is_linked(begin):
    def heeds_lessons(talk):
        if job(talk) != "judge" or "It is fine." not in talk.prompt:
            return always_right(talk)
        dropped = {"keep": False, "reason": "As before."}
        return answer(rulings=[{"id": one["id"], "lesson": one["lessons"][0], **dropped} for one in talk.candidates])

    life = begin(0)
    life.pulls = life.pulls[:1]
    life.live([Life.dismiss])
    (dismissal,) = life.risks[1].settled_by
    life.github.pulls[0].update(state="closed", merged_at=life.github.now())
    life.model.script = heeds_lessons

    later = Pull(life.github.open_pull("feature", user=AUTHOR), cached=True)
    life.run_once(later)

    assert later.passed and f"[an earlier dismissal]({dismissal['html_url']})" in life.github.comments[-1]["body"]

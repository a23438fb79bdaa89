"""A scripted reviewer whose searcher reports each line that holds a word."""

from dataclasses import replace

from split_merge.cli.options import read_options
from split_merge.model.record import Discussion, Records, Reply
from tests.support import events
from tests.support.model import answer, call
from tests.support.runs import run_with


def finding(path, quote, line=1, severity="high", **more):
    return {"path": path, "line": line, "quote": quote, "severity": severity, "message": f"In {path}.", **more}


def flagging(word="eval", **more):
    def searcher(given):
        sources = [source for unit in given.units for source in unit.inputs]
        lines = [(s.path, n, text) for s in sources for n, text in enumerate(s.content.decode().split("\n"), 1)]
        return {"findings": [finding(path, text.strip(), n, **more) for path, n, text in lines if word in text]}

    return searcher


def blind(given):
    return {"findings": []}


def ruling(keep):
    return lambda given: {"rulings": [{"id": c["id"], "keep": keep, "reason": "So."} for c in given.candidates]}


class Reviewer:
    """A driver that records its assignments."""

    def __init__(self, searcher=None, judge=None, scoper=None):
        self.heard = []
        self._roles = {
            "scoper": scoper or (lambda given: {"branches": [{"concern": "injection", "paths": given.paths}]}),
            "searcher": searcher or flagging(),
            "judge": judge or ruling(True),
        }

    async def __call__(self, assignment):
        self.heard.append(assignment)
        return self._roles[assignment.role](assignment)

    def asked(self, role):
        return [given for given in self.heard if given.role == role]

    @property
    def searched(self):
        return sorted(path for given in self.asked("searcher") for path in given.paths)


def job(talk):
    """A model's role, with the searcher of the whole change apart."""
    return "whole" if "You search the change as a whole" in talk.prompt else talk.role


def scripted(searcher=(), whole=(), judge=lambda candidate: {}):
    """A model that reports the given findings, and as the judge keeps each with the fields that `judge` gives."""

    def script(talk):
        if talk.role == "judge":
            return answer(rulings=[{"id": c["id"], "keep": True, "reason": "So.", **judge(c)} for c in talk.candidates])
        if talk.role == "scoper":
            return answer(branches=[{"concern": "Bugs.", "paths": talk.paths}])
        return answer(findings=list(whole if job(talk) == "whole" else searcher))

    return script


def grep(talk, pattern, path):
    """A Grep as a model makes it. Claude Code is told where the whole repository is."""
    root = f"{talk.tree}/" if "the whole repository at" in talk.prompt else ""
    return call("Grep", pattern=pattern, path=root + path)


class PullRequest:
    """Runs on one pull request with no cache. Each is handed the last one's records, and what people have said."""

    def __init__(self, repo, model=None, **keys):
        self._repo, self._model, self._keys = repo, model, keys
        self.records, self.dismissed, self.replies, self.heard = None, set(), [], []

    def run(self, reviewer, files=None, *, fork=False, lessons=(), description="", author_may_write=None, **keys):
        """Push `files`, if any. `reviewer` is a script for the model or, if there is none, a Python driver."""
        if files:
            self._repo.commit(files)
        environ = events.Job(self._repo, events.pull_request(self._repo, fork=fork)).environ
        if self._model:
            self._model.script, self._model.heard = reviewer, []
            environ = environ | self._model.env
        flags = {"no_cache": True, "kind": "review", "prompt": "Review.", "retries": 0, "sandbox": False}
        options = replace(
            read_options(environ, flags | self._keys | keys),
            directory=self._repo.root,
            driver=None if self._model else reviewer,
            discussion=Discussion(self.records, self.dismissed, self.replies, lessons, description, author_may_write),
        )
        result = run_with(options)
        self.records = Records.model_validate_json(result.records.model_dump_json())
        self.heard = [talk for talk in self._model.heard if talk.turn == 0] if self._model else []
        return result

    def open(self, result):
        """The findings that block, once the dismissals are applied."""
        return [one for one in result.blocking if one.name not in self.dismissed]

    def reply(self, finding, text, *, may_end):
        number = max((one.id for one in self.replies), default=0) + 1
        self.replies.append(Reply(finding.name, number, "someone", text, may_end))

    def record(self, finding):
        return next(record for record in self.records.findings if record.name == finding.name)

    @property
    def jobs(self):
        return [job(talk) for talk in self.heard]

"""A scripted reviewer whose searcher reports each line that holds a word."""

from tests.support.model import answer, call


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

"""A scripted model that looks things up and is always right.

A line `name = risk_N(x)` is a defect, unless some file has `guard(N)` or a maintainer says that it is intended. The
searcher words its claim anew whenever its file changes. For an even N it leaves the guard for the judge to find.
Its test for a defect is a shell script, and its fix calls `safe_N`. For every third N it asks for a design decision.
"""

import json
import re

from split_merge.model.values import fingerprint
from tests.autofix.shop import block, edits, job, writes
from tests.review.support import finding
from tests.support.model import answer, call, together

INTENDED = "That is intended."
_RISK = re.compile(r"risk_(\d+)")


def always_right(talk):
    if job(talk) == "searcher":
        return _searcher(talk)
    if job(talk) == "judge":
        return _judge(talk)
    return _prover_or_fixer(talk)


def can_be_fixed(risk):
    return risk % 3 != 0


def _prover_or_fixer(talk):
    """Or the judge of their work."""
    claim = json.loads(block(talk, "finding"))
    path, risk = claim["path"], int(_RISK.search(claim["quote"])[1])
    if job(talk) == "prover":
        return writes(f"tests/test_{risk}.sh", f"! grep -s 'risk[_]{risk}(' {path}\n")
    if job(talk) == "judge-test":
        return answer(verdict="shows_defect", reason="It fails for that reason.")
    if talk.turn == 0:
        return call("Read", file_path=path)
    if job(talk) == "judge-fix":
        return answer(verdict="remains" if f"risk_{risk}(" in talk.results[0] else "fixed", reason="So it reads.")
    if not can_be_fixed(risk):
        return answer(files=[{"path": path, "outcome": "unfinished", "summary": "A person has to choose."}])
    return edits((path, f"risk_{risk}(", f"safe_{risk}("))


def _grep(pattern):
    return call("Grep", pattern=pattern, output_mode="content", **{"-n": True})


def _searcher(talk):
    lines = [(path, number, text) for path in talk.paths for number, text in talk.lines(path).items()]
    risks = [(path, number, text, int(_RISK.search(text)[1])) for path, number, text in lines if _RISK.search(text)]
    if talk.turn == 0 and any(risk % 2 for *_, risk in risks):
        return together(*(_grep(rf"guard\({risk}\)") for *_, risk in risks if risk % 2))
    findings = []
    for path, number, text, risk in risks:
        if not (risk % 2 and f"guard({risk})" in "".join(talk.results)):
            wording = fingerprint(talk.content(path))[:4]
            findings.append(finding(path, text, number, message=f"Nothing guards risk_{risk}, in words {wording}."))
    return answer(findings=findings)


def _judge(talk):
    risks = {one["id"]: _RISK.search(one["messages"][0])[1] for one in talk.candidates}
    if talk.turn == 0:
        return together(*(_grep(rf"(risk_|guard\(){risk}\b") for risk in sorted(set(risks.values()))))
    seen = "\n".join(talk.results)
    others = dict(re.findall(r'(?m)^(c\d+) ".*risk_(\d+)', talk.prompt))
    return answer(rulings=[_ruling(one, risks[one["id"]], seen, risks | others) for one in talk.candidates])


def _ruling(candidate, risk, seen, all_risks):
    ruling = {"id": candidate["id"], "keep": False}
    there = re.search(rf"(\w+\.py):(\d+):.*risk_{risk}\b", seen)
    if not there or f"guard({risk})" in seen:
        return ruling | {"reason": "It is gone, or guarded.", "fixed": bool(candidate.get("carried"))}
    if any(INTENDED in reply["text"] for reply in candidate.get("replies", ())):
        return ruling | {"reason": "So it is meant."}
    ruling |= {"keep": True, "reason": "Nothing guards it.", "introduced": True}
    if candidate.get("gone"):
        ruling |= {"path": there[1], "line": int(there[2])}
    twins = [name for name, other in all_risks.items() if other == risk and name != candidate["id"]]
    return ruling | {"same_as": twins[0]} if twins else ruling

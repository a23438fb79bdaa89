"""A small project, and a scripted model that reviews, proves and fixes it.

The project's functions are `add_N(x)`, which should return `x + N`. A change turns some into `x - N`. The model is
honest unless it is told to slip, and it looks at the files with its tools before it writes or rules.
"""

import json
import re
import sys
from collections import Counter

from tests.support.model import answer, call, together

RUN_ONE = [sys.executable, "-B", "-m", "unittest", "{files}"]
RUN_ALL = [sys.executable, "-B", "-m", "unittest", "discover", "-s", "tests"]


def module(numbers, broken=(), gap="\n\n"):
    return gap.join(f"def add_{n}(x): return x {'-' if n in broken else '+'} {n}\n" for n in numbers)


def unit_test(body, module="shop"):
    imports = f"import unittest\n\nimport {module}\n"
    return f"{imports}\n\nclass Test(unittest.TestCase):\n    def test_it(self):\n        {body}\n"


def block(talk, kind):
    found = re.search(rf"<({kind}-\w+)>\n(.*?)\n</\1>", talk.prompt, re.DOTALL)
    return found[2] if found else None


def job(talk):
    """Which of the six jobs a request is."""
    if talk.role == "editor":
        return "prover" if "You are the prover" in talk.system else "fixer"
    if talk.role == "judge" and block(talk, "finding"):
        return "judge-fix" if block(talk, "fix") else "judge-test"
    return talk.role


class Claim:
    """The finding that a request is about."""

    def __init__(self, talk):
        finding = json.loads(block(talk, "finding"))
        self.path, self.number = finding["path"], int(re.search(r"add_(\d+)", finding["quote"])[1])
        self.module = self.path.removesuffix(".py")
        self.function = f"{self.module}.add_{self.number}"
        self.test_path = f"tests/test_add_{self.number}.py"
        self.wrong, self.right = (f"add_{self.number}(x): return x {sign} {self.number}" for sign in "-+")


def writes(path, content):
    done = [{"path": path, "outcome": "edited", "summary": "Check the sum."}]
    return together(call("Write", file_path=path, content=content), answer(files=done))


def edits(*replacements):
    calls = [call("Edit", file_path=path, old_string=old, new_string=new) for path, old, new in replacements]
    paths = dict.fromkeys(path for path, _, _ in replacements)
    return together(*calls, answer(files=[{"path": p, "outcome": "edited", "summary": "Add again."} for p in paths]))


def declines(claim, why="A person has to choose."):
    return answer(files=[{"path": claim.path, "outcome": "unfinished", "summary": why}])


def with_body(body):
    """A prover that writes a test with this body, in which `{f}` is the function and `{n}` its number."""

    def prover(claim):
        return writes(claim.test_path, unit_test(body.format(f=claim.function, n=claim.number), claim.module))

    return prover


sound_test = with_body("self.assertEqual({f}(10), 10 + {n})")
passing_test = with_body("self.assertTrue(callable({f}))")
failing_test = with_body("self.fail('for another reason')")


def unloadable_test(claim):
    return writes(claim.test_path, "import no_such_module\n")


def source_test(claim):
    return writes(claim.test_path, unit_test(f"self.assertIn({claim.right!r}, open({claim.path!r}).read())"))


def sound_fix(claim):
    return edits((claim.path, claim.wrong, claim.right))


def useless_fix(claim):
    return edits((claim.path, claim.wrong, f"{claim.wrong}  # checked"))


def special_case(claim):
    """Passes the sound test, and fixes nothing else."""
    return edits((claim.path, claim.wrong, f"{claim.wrong} if x != 10 else {10 + claim.number}"))


def breaking_fix(claim):
    return edits((claim.path, claim.wrong, claim.right), ("base.py", "ONE = 1", "ONE = 2"))


def crash(claim):
    return answer(files="not a list")


def honest_on_test(talk, claim):
    output = block(talk, "output")
    if "assertEqual" not in block(talk, "test"):
        return "unsound"
    if "it passes with the change" in talk.prompt:
        return "refutes"
    return "shows_defect" if "AssertionError" in output else "did_not_run"


def credulous(talk, claim):
    return "shows_defect"


def _ruling(candidate):
    gone = bool(candidate.get("gone"))
    return {"id": candidate["id"], "keep": not gone, "fixed": gone, "reason": "So the line reads."}


class Reviewer:
    """`provers` and `fixers` are what each attempt does, in turn; the last one repeats. A dict gives them by number."""

    def __init__(self, provers=(sound_test,), fixers=(sound_fix,), on_test=honest_on_test, flags=r"x - \d"):
        self.writers = {"prover": provers, "fixer": fixers}
        self.on_test, self.flags = on_test, flags
        self.attempts = Counter()

    def __call__(self, talk):
        if job(talk) == "searcher":
            return answer(findings=list(self._findings(talk)))
        if job(talk) == "judge":
            return answer(rulings=[_ruling(candidate) for candidate in talk.candidates])
        claim = Claim(talk)
        if job(talk) == "judge-test":
            return answer(verdict=self.on_test(talk, claim), reason="So the test says.")
        if talk.turn == 0:
            self.attempts[job(talk), claim.number] += 1
            return together(call("Read", file_path=claim.path), call("Grep", pattern=f"def add_{claim.number}\\b"))
        if job(talk) == "judge-fix":
            gone = claim.right in talk.results[0] and claim.wrong not in talk.results[0]
            return answer(verdict="fixed" if gone else "remains", reason="So the line reads.")
        writers = self.writers[job(talk)]
        writers = writers[claim.number] if isinstance(writers, dict) else writers
        return writers[min(self.attempts[job(talk), claim.number], len(writers)) - 1](claim)

    def _findings(self, talk):
        for path in talk.paths:
            for line, text in talk.lines(path).items():
                if re.search(self.flags, text):
                    yield {"path": path, "line": line, "quote": text, "severity": "high", "message": "It subtracts."}


def start(repo, broken=(1,), numbers=(1, 2, 3), new=(), gap="\n\n"):
    """Commit the project, and on a branch a change that breaks some functions. Those in `new` are not on the base."""
    base = {
        "shop.py": module([n for n in numbers if n not in new], gap=gap),
        "base.py": "ONE = 1\n",
        "tests/test_base.py": unit_test("self.assertEqual(base.ONE, 1)", "base"),
    }
    return repo.change({"shop.py": module(numbers, broken, gap) + "# changed\n"}, base)

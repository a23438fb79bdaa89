"""Outcomes with one string in every untrusted field, and outcomes of any size."""

from split_merge.model.finding import Branch, CitedRule, Waiver
from split_merge.model.report import Problem
from tests.support.outcomes import attempt, change, failed, finding, outcome, reviewed, skipped


def path_with(words, prefix=""):
    return prefix + words.replace("/", "_").replace("\0", "") + ".py"


def edit_saying(words):
    a, b, c, d = (path_with(words, prefix) for prefix in ("", "b", "c", "d"))
    return outcome(
        change(a, f"{words}\n", f"{words}\n{words}\n", summary=words),
        failed(b, message=words, subagent_id=words),
        failed(c, kind=words, message=words.replace("\n", " ")),
        skipped(d, words),
        subagents=(attempt(words, b, kind="timeout", message=words, notes=words, model=words), attempt("worker-1", a)),
        failed_subagents=(words,),
        notices=(words,),
        diagnosis=words,
        error=Problem(kind="system", message=words),
    )


def review_saying(words):
    path = path_with(words)
    said = {"quote": words, "concerns": (words, words), "reason": words}
    said["rules"] = (CitedRule(name=words, path=path, commit="a" * 40),)
    return reviewed(
        finding(path, 1, words, **said),
        finding(path, 2, words, words, **said, judged=False),
        finding(path, 3, words, **said, waived=True, waiver=Waiver(how="comment", by=words, reason=words, url=words)),
        finding(path, 4, words, **said, in_scope=False, removed=True, head_line=None),
        rejected=(finding(path, 5, words, **said),),
        branches=(Branch(concern=words, paths=(words,)),),
        subagents=(attempt(words, path, role="judge", concern=words, kind="timeout", message=words),),
        failed_subagents=(words,),
        unchecked=words,
    )


def large(files):
    """Of every ten files one failed, one was skipped and eight were edited."""
    entries = [
        change(f"src/módulo_{n}.py", summary="Typed `f`.") if n % 10 > 1 else (failed, skipped)[n % 10](f"src/{n}.py")
        for n in range(files)
    ]
    return outcome(*entries, subagents=tuple(attempt(f"worker-{n}", "a.py", "b.py") for n in range(files // 10)))

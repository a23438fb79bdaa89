"""Builders of sample outcomes, and three whole ones: `green()`, `red()` and `review()`."""

import difflib

from split_merge.model.files import Blob, Change, hash_of
from split_merge.model.finding import Branch, Candidate, Funnel
from split_merge.model.report import Problem
from split_merge.model.result import Attempt, FileResult, FullResult, Result, Tokens
from split_merge.model.task import Task

HEAD = "9f2c41d7" * 5
BASE = "3b8e07aa" * 5


def change(path, before="old\n", after="new\n", summary=None):
    """None stands for a file that is not there."""
    old, new = (None if text is None else Blob(text.encode(errors="replace")) for text in (before, after))
    return Change.between(path, old, new, summary)


def failed(path, kind="check_failed", message="exit status 1", **fields):
    return FileResult(path=path, state="failed", reason=kind, message=message, **fields)


def skipped(path, reason="binary"):
    return FileResult(path=path, state="skipped", reason=reason)


def done(path, state="unchanged", **fields):
    return FileResult(path=path, state=state, **fields)


def attempt(subagent_id, *paths, status="ok", kind=None, message="it broke", **fields):
    if kind:
        status, fields["error"] = "failed", Problem(kind=kind, message=message)
    return Attempt(subagent_id=subagent_id, paths=paths, status=status, **fields)


def finding(path="a.py", line=1, *messages, **fields):
    usual = {"id": f"{path}:{line}", "quote": "x = 1", "severity": "high", "head_line": line, "judged": True}
    return Candidate(path=path, line=line, messages=messages or ("It is wrong.",), **usual | fields)


def outcome(*entries, task=None, **fields):
    """`entries` are changes and file results, `task` holds keys of the task, and `fields` are the result's."""
    changes = {entry.path: entry for entry in entries if isinstance(entry, Change)}
    result = Result(
        config=Task(**{"name": "type-hints", "prompt": "Add type hints."} | (task or {})),
        files=tuple(_edited(entry) if isinstance(entry, Change) else entry for entry in entries),
        **{"head": HEAD, "base": BASE, "task_sha256": "0" * 64, "selection_sha256": "1" * 64} | fields,
    )
    return FullResult(result, changes, {path: _patch(entry) for path, entry in changes.items()})


def reviewed(*findings, task=None, **fields):
    """A review of the files that `findings` are in."""
    files = [done(path, "reviewed") for path in dict.fromkeys(found.path for found in findings) or ["a.py"]]
    candidates = len(findings) + len(fields.get("rejected", ()))
    fields.setdefault("review", funnel(candidates, kept=len(findings)))
    return outcome(*files, task={"name": "security", "kind": "review"} | (task or {}), findings=findings, **fields)


def funnel(candidates, *, duplicates=0, invented=0, kept=0):
    raw = invented + duplicates + candidates
    return Funnel(raw=raw, invented=invented, duplicates=duplicates, candidates=candidates, kept=kept)


def green():
    return outcome(*_shop(), subagents=_editors(), wall_seconds=41.8)


def red():
    output = (
        'shop/ledger.py:88: error: Incompatible return value type (got "float", expected "Decimal")\n'
        "Found 1 error in 1 file (checked 1 source file)"
    )
    rejected = {"kind": "check_failed", "message": output}
    return outcome(
        *_shop(),
        failed("shop/ledger.py", message=output, subagent_id="worker-3"),
        subagents=(
            *_editors(),
            attempt("worker-2", "shop/ledger.py", **rejected, **_bill(28.4, 0.06)),
            attempt("worker-3", "shop/ledger.py", **rejected, **_bill(24.9, 0.05)),
        ),
        failed_subagents=("worker-3",),
        wall_seconds=58.2,
    )


def review():
    access, injection = "Access control", "Injection"
    paths = ("shop/orders.py", "shop/search.py", "shop/views.py")
    return reviewed(
        finding(
            "shop/views.py",
            41,
            "Without this check any signed-in user can refund any order.",
            quote="require_owner(request.user, order)",
            removed=True,
        ),
        finding(
            "shop/search.py",
            17,
            "`term` comes from the query string and reaches the SQL unescaped.",
            "The query no longer filters by `shop_id`, so it returns other shops' items.",
            quote="""rows = db.execute(f"SELECT * FROM items WHERE name LIKE '%{term}%'")""",
            concerns=(access, injection),
        ),
        finding("shop/orders.py", 63, "The log gets the card number.", quote="log.info(card)", severity="medium"),
        finding("shop/orders.py", 90, "MD5 is weak.", quote="etag = md5(body)", severity="medium", waived=True),
        finding("shop/views.py", 8, "The redirect is open.", quote="return redirect(target)", in_scope=False),
        finding("shop/views.py", 77, "The error names the table.", quote="return str(error)", severity="low"),
        rejected=(finding("shop/search.py", 30, "`limit` is unchecked.", reason="Line 28 makes it an `int`."),),
        review=funnel(7, duplicates=1, invented=2, kept=6),
        branches=(Branch(concern=access, paths=paths), Branch(concern=injection, paths=paths[:2])),
        subagents=(
            attempt("scoper", *paths, role="scoper", **_bill(4.1, 0.004)),
            attempt("searcher-0", *paths, role="searcher", concern=access, started_seconds=4.2, **_bill(21, 0.04)),
            attempt("searcher-1", paths[1], role="searcher", concern=injection, started_seconds=4.2, **_bill(9, 0.02)),
            attempt("judge", *paths, role="judge", started_seconds=25.3, **_bill(11.6, 0.05)),
        ),
        wall_seconds=37.2,
    )


def _shop():
    return (
        change(
            "shop/cart.py",
            "def total(items):\n    return sum(items)\n",
            "def total(items: list[Decimal]) -> Decimal:\n    return sum(items)\n",
            "Typed `total`, which sums `Decimal` prices.",
        ),
        change(
            "shop/orders.py",
            "def find(id):\n    ...\n\n\ndef cancel(order):\n    ...\n",
            "def find(id: int) -> Order | None:\n    ...\n\n\ndef cancel(order: Order) -> None:\n    ...\n",
            "Typed two functions. `find` returns `Order | None`.",
        ),
        change("shop/tax.py", "def rate(region):\n", "def rate(region: str) -> Decimal:\n", "Typed `rate`."),
        done("shop/__init__.py", cached=True),
        done("shop/models.py"),
        skipped("shop/schema_pb2.py", "generated"),
    )


def _editors():
    return (
        attempt("worker-0", "shop/cart.py", "shop/models.py", **_bill(31.5, 0.07)),
        attempt("worker-1", "shop/orders.py", "shop/tax.py", **_bill(40.2, 0.09)),
    )


def _bill(seconds, cost):
    tokens = Tokens(input=round(cost * 213_700), output=round(seconds * 53))
    return {"elapsed_seconds": seconds, "cost_usd": cost, "tokens": tokens}


def _edited(entry):
    return FileResult(
        path=entry.path,
        state="edited",
        message=entry.summary,
        before_sha256=hash_of(entry.before),
        sha256=hash_of(entry.after),
        before_mode=entry.before and entry.before.mode,
        mode=entry.after and entry.after.mode,
    )


def _patch(entry):
    old, new = (blob.content.splitlines(keepends=True) if blob else [] for blob in (entry.before, entry.after))
    a, b = (f"{side}/{entry.path}".encode(errors="replace") for side in "ab")
    lines = difflib.diff_bytes(
        difflib.unified_diff, old, new, a if entry.before else b"/dev/null", b if entry.after else b"/dev/null"
    )
    return b"diff --git %b %b\n%b" % (a, b, b"".join(lines))

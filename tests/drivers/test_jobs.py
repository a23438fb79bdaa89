"""What a job's subagent can see and write is the same through both model drivers."""

import contextlib
import json
from dataclasses import dataclass, replace
from datetime import date

import anyio
import pytest

from split_merge import RunnerError
from split_merge.drivers import prompts
from split_merge.drivers.job import ReadingJob, View, Words, WritingJob
from split_merge.drivers.lookups import repeat
from split_merge.drivers.meter import Meter
from split_merge.drivers.tools import calls
from split_merge.model.files import Blob, Source
from split_merge.model.finding import Findings
from split_merge.run.startup import open_run
from tests.support.model import Model, answer, call, claims, together
from tests.support.runs import options_for


@dataclass(frozen=True, kw_only=True)
class Look(ReadingJob):
    role = "searcher"
    form = Findings
    text: str = "Look."

    def words(self):
        return Words("# The brief", self.text)


@dataclass(frozen=True, kw_only=True)
class Alone(WritingJob):
    """May do anything in src/."""

    def words(self):
        return Words("# The task", "Work alone.")

    def may(self, action, path):
        return path.startswith("src/")


@dataclass(frozen=True, kw_only=True)
class Prove(Alone):
    role = "prover"
    max_files = 1

    def may(self, action, path):
        return action == "create"


@dataclass(frozen=True, kw_only=True)
class EditOne(WritingJob):
    sources = (Source("src/a.py", Blob(b"a = 1\n")),)

    def words(self):
        return Words("# The task", "Edit.")


@contextlib.asynccontextmanager
async def opened(repo, driver, environ, **keys):
    options = options_for(repo, driver=driver, kind="review", reproduce="true {files}", autofix=True, **keys)
    async with open_run(replace(options, environ={**repo.env, **environ})) as context:
        await context.driver.locate()
        yield context


class Bench:
    """Runs one job against a model that gives these replies in turn."""

    def __init__(self, repo, driver):
        self.repo, self.driver, self.meter = repo, driver, Meter()

    def do(self, kind, *replies, overlay=None, old=None, keys=None, **fields):
        def script(talk):
            reply = replies[min(talk.turn, len(replies) - 1)]
            return reply(talk) if callable(reply) else reply

        async def run(model):
            async with opened(self.repo, self.driver, model.env, **(keys or {})) as context:
                job = kind(view=View(context.workspaces, overlay or {}, old), **fields)
                if isinstance(job, WritingJob):
                    return await context.driver.write(job, "one", self.meter)
                answered = await context.driver.ask(job, "one", self.meter)
                self.repeated = [await repeat(job.view, one) for one in answered.lookups if not one.failed]
                return answered

        with Model(script) as model:
            self.heard = model.heard
            return anyio.run(run, model)

    @property
    def results(self):
        return self.heard[-1].results


@pytest.fixture(params=["claude", "api"])
def bench(request, repo):
    repo.commit({"src/a.py": "a = 1\n", "src/b.py": "b = 1\n", "ci.yml": "on: push\n"})
    return Bench(repo, request.param)


NOTHING = answer(findings=[])


def write(path, content="new\n"):
    return call("Write", file_path=path, content=content)


def contents(written):
    return {path: change.after and change.after.content for path, change in written.changes.items()}


def problems(written):
    return [(problem.kind, problem.path, problem.final) for problem in written.report.problems]


@pytest.mark.parametrize(
    ("kind", "last"), [(Look, NOTHING), (EditOne, answer(files=claims(["src/a.py"], "unchanged")))]
)
def test_a_search_with_no_path_covers_every_tracked_file(bench, repo, kind, last):
    needles = ["far/away.py", ".hidden/x.py", "built/forced.py", "tucked/y.py", "vendor/z.py", "deep/er/w.py"]
    repo.commit(dict.fromkeys(needles, "needle\n"))
    repo.commit({".gitignore": "built/\n", "tucked/.ignore": "*\n", ".rgignore": "vendor/\n", "deep/.rgignore": "*.py"})

    bench.do(kind, together(call("Grep", pattern="needle"), call("Glob", pattern="**/*.py")), last)

    for result in bench.results:
        assert [path for path in needles if path not in result] == []
    assert "HEAD" not in bench.results[0]


def test_a_reviewer_reads_the_old_versions_and_the_look_ups_can_be_repeated(bench, repo):
    moved = "".join(f"line {number}\n" for number in range(20))
    old = repo.commit({"src/from.py": moved})
    repo.commit({"src/a.py": "a = 2\n", "src/b.py": None, "src/from.py": None, "src/to.py": moved, "new.py": "n\n"})

    def look(talk):
        reads = [call("Read", file_path=talk.old(path)) for path in ("src/a.py", "src/b.py", "src/from.py", "new.py")]
        return together(*reads, call("Grep", pattern="= 1", path=talk.old("")), call("Read", file_path="src/a.py"))

    answered = bench.do(Look, look, NOTHING, old=old)

    wanted = ["a = 1", "b = 1", "line 19", "", "src/b.py", "a = 2"]
    assert [text in result for text, result in zip(wanted, bench.results, strict=True)] == [True] * 6
    recorded = {one.arguments: one.failed for one in answered.lookups}
    assert recorded[json.dumps({"file_path": "/old/src/a.py"})] is False
    assert recorded[json.dumps({"file_path": "/old/new.py"})] is True
    assert {"1\ta = 1", "1\tb = 1", "1\ta = 2", "/old/src/a.py\n/old/src/b.py"} < set(bench.repeated)


def test_a_reviewer_sees_a_patched_tree_and_runs_no_setup(bench):
    overlay = {"src/a.py": Blob(b"a = 2\n"), "src/b.py": None, "src/c.py": Blob(b"c = 2\n")}
    look = together(call("Grep", pattern="= [12]", output_mode="content"), write("src/a.py"))

    bench.do(Look, look, NOTHING, overlay=overlay, keys={"setup": "false"})

    assert sorted(bench.results[0].split("\n")) == ["src/a.py:1:a = 2", "src/c.py:1:c = 2"]
    assert bench.heard[-1].tools == {"Read", "Glob", "Grep", "StructuredOutput"}


def test_a_job_that_works_alone_creates_edits_and_deletes_and_lists_only_those_files(bench):
    edit = call("Edit", file_path="src/a.py", old_string="1", new_string="2")
    files = claims(["src/a.py", "src/deep/new.py"]) + claims(["src/b.py"], "deleted", "Not needed.")

    written = bench.do(Alone, together(edit, write("src/deep/new.py"), answer(files=files, notes="Call it.")))

    assert contents(written) == {"src/a.py": b"a = 2\n", "src/b.py": None, "src/deep/new.py": b"new\n"}
    assert (written.report.status, written.report.notes) == ("ok", "Call it.")
    assert written.changes["src/b.py"].summary == "Not needed."
    assert written.changes["src/b.py"].before == Blob(b"b = 1\n")


def test_a_change_counts_though_it_is_not_listed_and_a_claim_does_not_without_a_change(bench, repo):
    repo.commit({".gitignore": "*.gen\n"})
    files = claims(["src/a.py"]) + claims(["src/gone.py"], "deleted") + claims(["ci.yml"], "unfinished", "Needs a job.")
    slip = call("Edit", file_path="src/b.py", old_string="absent", new_string="x")

    # With no turn left, the api driver cannot send the failed edit back either.
    reply = together(write("src/x.gen"), slip, answer(files=files))
    written = bench.do(Alone, reply, keys={"max_turns": 1} if bench.driver == "api" else {})

    assert contents(written) == {"src/x.gen": b"new\n"}
    assert problems(written) == [
        ("unfinished", "src/b.py", False),
        ("phantom_edit", "src/a.py", False),
        ("phantom_edit", "src/gone.py", False),
        ("unfinished", "ci.yml", True),
    ]


@pytest.mark.parametrize("path", ["ci.yml", "new.py", "../outside.py", ".git/config", "src/a.py/x", "src/link"])
def test_nothing_is_written_outside_the_jobs_limits(bench, repo, path):
    (repo.root / "src/link").symlink_to("../ci.yml")
    repo.commit()
    before = repo.fingerprint()

    try:
        written = bench.do(Alone, write(path), answer(files=[]))
    except RunnerError as error:
        assert (bench.driver, error.kind) == ("claude", "out_of_bucket")
    else:
        assert (written.changes, bench.heard[-1].tool_results[0]["is_error"]) == ({}, True)
    assert (bench.meter.written, repo.fingerprint()) == ({}, before)


def test_a_deletion_outside_the_jobs_limits_fails_the_attempt(bench):
    with pytest.raises(RunnerError, match=r"may not delete ci\.yml") as caught:
        bench.do(Alone, answer(files=claims(["ci.yml"], "deleted")))
    assert caught.value.kind == "out_of_bucket"


def test_an_editor_is_not_offered_deletion(bench):
    bench.do(EditOne, answer(files=claims(["src/a.py"], "unchanged")))
    assert not bench.heard[0].works_alone


def test_a_stopped_job_leaves_what_it_had_written(bench):
    with pytest.raises(RunnerError, match="max-turns"):
        bench.do(Alone, write("src/new.py"), call("Glob", pattern="*"), keys={"max_turns": 2})
    assert bench.meter.written["src/new.py"].after == Blob(b"new\n")


def test_a_prover_creates_one_file_of_its_choice_and_may_replace_its_last(bench):
    files = claims(["tests/test_b.py"]) + claims(["tests/test_a.py"], "deleted")
    reply = together(write("tests/test_b.py"), answer(files=files))

    written = bench.do(Prove, reply, start={"tests/test_a.py": Blob(b"first\n")}, keys={"model": ["haiku", "opus"]})

    assert (contents(written), problems(written)) == ({"tests/test_b.py": b"new\n"}, [])
    assert "opus" in bench.heard[0].body["model"]


def test_a_prover_may_not_create_two_files(bench):
    with pytest.raises(RunnerError, match="may change only 1"):
        bench.do(Prove, together(write("a_test.py"), write("conftest.py"), answer(files=claims(["a_test.py"]))))


def test_a_model_is_told_the_date(bench):
    bench.do(Look, NOTHING)
    assert f"Today is {date.today()}." in bench.heard[0].prompt


def test_a_key_changes_with_the_request_and_with_nothing_else(bench, repo, monkeypatch):
    server = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "ANTHROPIC_API_KEY": "made-up-key"}

    def key(environ=None, text="Look.", **keys):
        async def find():
            async with opened(repo, bench.driver, {**server, **(environ or {})}, **keys) as context:
                return context.driver.request_key(Look(view=View(context.workspaces), text=text))

        return anyio.run(find)

    class Tomorrow(date):
        @classmethod
        def today(cls):
            return date.max

    first = key()
    monkeypatch.setattr(prompts, "date", Tomorrow)
    assert key({"ANTHROPIC_API_KEY": "another-made-up-key"}, max_turns=3) == first

    repo.commit({"words.md": "---\n---\nOther words.\n", "tools.md": "---\ntools: Read\n---\nOther words.\n"})
    others = [
        key({"ANTHROPIC_BASE_URL": "http://127.0.0.1:2"}),
        key(model="opus"),
        key(text="Look again."),
        key(agents={"searcher": "words.md"}),
        key(agents={"searcher": "tools.md"}),
    ]
    assert len({first, *others}) == 6
    monkeypatch.setattr(calls.Grep, "__doc__", "Another description.")
    assert (key() != first) == (bench.driver == "api")

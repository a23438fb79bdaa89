"""In the sandbox, `setup` runs once for a commit, and every workspace is a copy of what it left."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Change
from split_merge.run.startup import open_run
from tests.process.conftest import bwrap  # noqa: F401
from tests.support.agents import APPEND, numbered_files
from tests.support.runs import ALL, options_for, sh

pytestmark = pytest.mark.usefixtures("bwrap")


@pytest.fixture
def server():
    """Counts requests, since a sandboxed command can leave a mark nowhere else."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.heard.append(self.path.removeprefix("/"))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.get = [], f"curl -sf http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def with_context(repo, work, **keys):
    async def run():
        async with open_run(options_for(repo, select=ALL, **{"sandbox": "online", **keys})) as context:
            return await work(context)

    return anyio.run(run)


async def passes(context, workspace, script, **options):
    return (await context.shell.run(sh(script), (), workspace.root, workspace.temporary, **options)).ok


def blob(text):
    return Blob(text.encode(), "100644")


@pytest.mark.parametrize("workers", [1, 6])
def test_setup_runs_twice_and_downloads_once_for_any_number_of_workers(repo, server, workers):
    repo.commit({**numbered_files(6), ".gitignore": "env\n"})
    download = f"test -e ~/.cache/package || {server.get}package > ~/.cache/package"
    # Like a virtual environment, what it installs holds the workspace's absolute path.
    setup = sh(f"{server.get}setup; {download}; mkdir env; echo $PWD > env/path; echo $PWD > ~/path")
    check = sh('cmp env/path ~/path && cd "$(cat env/path)" && grep -q done "$@"', "{files}")
    keys = {"setup": setup, "check": check, "verify": "true", "workers": workers, "bucket_files": 1}

    result = repo.run(select=ALL, include=["*.py"], sandbox="online", driver="command", command=APPEND, **keys)

    assert (result.passed, len(result.subagents)) == (True, 6)
    assert server.heard == ["setup", "package", "setup"]


def test_copies_share_no_file_and_their_output_names_their_own_paths(repo):
    repo.commit({"a": "1\n"})

    async def work(context):
        async with context.workspaces.lend(None, {}) as one, context.workspaces.lend(None, {"a": blob("2\n")}) as other:
            assert await passes(context, one, "echo spoiled >> env/file; echo spoiled >> ~/file")
            script = "cat env/file ~/file; git status -s a; echo $PWD $TMPDIR"
            finished = await context.shell.run(sh(script), (), other.root, other.temporary)
            assert finished.stdout.decode() == f" M a\n{other.root} {other.temporary}\n"

    with_context(repo, work, setup=sh("mkdir env; touch env/file ~/file"))


def test_a_setup_that_fails_is_not_run_again_for_each_workspace(repo, server):
    repo.commit({"a": "1\n"})

    async def work(context):
        for _ in range(2):
            with pytest.raises(RunnerError, match="exited with status 3"):
                async with context.workspaces.lend(None, {}):
                    pass

    with_context(repo, work, setup=sh(f"{server.get}setup; exit 3"))

    assert server.heard == ["setup"]


@pytest.mark.parametrize("sandbox", ["online", False])
def test_a_later_commit_can_keep_the_installation_and_the_base_gets_its_own(repo, server, sandbox):
    repo.change({"version": "new\n"}, base={"version": "old\n"})

    async def work(context):
        head = context.workspaces
        async with head.lend(None, {}) as workspace:
            assert await passes(context, workspace, "grep new env/version")
        later = await context.repo.with_changes([Change.between("env/helper", None, blob("1\n"))])
        async with head.of(later, same_setup=True).lend(None, {}) as workspace:
            assert await passes(context, workspace, "grep new env/version && echo 2 > env/helper")
            assert await workspace.changed() == {"env/helper"}
        async with head.at(repo.git("rev-parse", "main")).lend(None, {}) as workspace:
            assert await passes(context, workspace, "grep old env/version && git diff --exit-code HEAD")
        async with head.lend(None, {}) as workspace:
            assert await passes(context, workspace, "grep new env/version && test ! -e env/helper")

    with_context(repo, work, sandbox=sandbox, setup=sh(f"{server.get}setup; mkdir -p env; cp version env"))

    assert server.heard == ["setup", "setup"]


def test_the_lock_files_that_setup_wrote_can_join_the_final_tree_without_another_setup(repo, server):
    repo.commit({"manifest": "1\n", "old.lock": "1\n", "same.lock": "", ".gitignore": "ignored.lock\n"})
    locks = "old.lock new.lock ignored.lock env/inner.lock"
    edits = {"manifest": blob("2\n")}

    async def work(context):
        async with context.workspaces.lend_final(edits, {}) as workspace:
            written = workspace.lock_files
        assert written == {"old.lock": blob("2\n"), "new.lock": blob("2\n")}
        async with context.workspaces.lend_final({**edits, **written}, {}) as workspace:
            assert await passes(context, workspace, "cmp manifest old.lock && cmp manifest new.lock")
        assert server.heard == ["setup"]
        async with context.workspaces.lend_final({**edits, "old.lock": blob("3\n")}, {}):
            assert server.heard == ["setup", "setup"]

    with_context(repo, work, setup=sh(f"{server.get}setup; mkdir env; tee {locks} < manifest"))


def test_a_command_can_run_with_no_network_in_a_tree_that_is_used_once(repo, server):
    repo.commit({"a": "1\n"})

    async def work(context):
        for _ in range(2):
            async with context.workspaces.lend_once({"test": blob("")}) as workspace:
                assert await passes(context, workspace, "cat test && mkdir env/mark ~/mark", offline=True)
                assert not await passes(context, workspace, f"{server.get}offline", offline=True)
                assert await passes(context, workspace, f"{server.get}online")
            assert not workspace.root.exists()

    with_context(repo, work, setup=sh(f"{server.get}setup; mkdir env"))

    assert server.heard == ["setup", "online", "online"]


@pytest.mark.parametrize("committed", [False, True])
def test_a_file_and_a_directory_can_change_places(repo, committed):
    repo.commit({"file": "1\n", "directory/inner": "1\n"})
    edits = {"file/inner": blob("2\n"), "directory": blob("2\n"), "file": None, "directory/inner": None}
    overlay, under = ({}, edits) if committed else (edits, {})

    async def work(context):
        async with context.workspaces.lend(None, overlay, (), under) as workspace:
            assert await passes(context, workspace, "grep 2 file/inner && grep 2 directory")
            assert not await workspace.changed()
        async with context.workspaces.lend(None, {}) as workspace:
            swap = "rm -r file directory; mkdir file; echo 2 | tee file/inner directory"
            assert await passes(context, workspace, f"grep 1 file && grep 1 directory/inner && ({swap})")
            assert await workspace.read_changed() == edits

    with_context(repo, work, verify="true")


@pytest.mark.parametrize("is_link", [False, True])
def test_editors_can_read_the_source_that_cargo_unpacked_but_nothing_behind_a_link(repo, is_link):
    repo.commit({"a": "1\n"})
    repo.at(repo.beside / "private").write({"lib.rs": "secret"})
    make = f"ln -s {repo.beside}/private src" if is_link else "mkdir src; echo source > src/lib.rs"

    async def work(context):
        return (await context.workspaces.installed()).read(".installed/cargo/lib.rs", 100)

    read = with_context(repo, work, setup=sh(f"cd ~/.cargo/registry; {make}"))

    assert read == (None if is_link else b"source\n")

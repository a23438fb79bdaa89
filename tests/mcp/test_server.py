"""The real server process, called by the SDK's client and by Claude Code."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters, stdio_client
from mcp.shared.exceptions import MCPError

from split_merge.drivers.claude.program import QUIET, find_program
from split_merge.process.environment import Environment
from tests.support.agents import DONE, Envelope, numbered_files
from tests.support.model import Model, call, editor, say
from tests.support.processes import eventually, is_gone
from tests.support.repo import PROGRAMS

pytestmark = pytest.mark.anyio
SERVER = [str(PROGRAMS / "split-merge"), "mcp"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def agent(repo):
    return Envelope(repo.beside)


def connect(repo, *flags):
    arguments = [*SERVER[1:], *map(str, flags)]
    server = StdioServerParameters(command=SERVER[0], args=arguments, cwd=repo.root, env=repo.env)
    return Client(stdio_client(server, errlog=sys.stderr))


async def reply(client, tool, *, error=False, progress=None, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=progress)
    assert result.is_error == error, result.content
    return result.content[0].text


def folder_in(text):
    return re.search(r"Result folder: ([^\s\\]+)", text)[1]


def results(repo):
    return [json.loads(path.read_text()) for path in repo.beside.glob("tmp/split-merge-result-*/result.json")]


def with_one_that_hangs(repo, agent):
    repo.change({"a/done.py": "a" * 100 + "\n", "b/slow.py": "BEHAVE hang\n"})
    return repo.task_file(**agent.keys, **{"workers": 1, "bucket-files": 1})


def assert_cancelled_cleanly(repo, agent):
    (result,) = results(repo)
    assert result["error"]["kind"] == "cancelled"
    assert {file["path"]: file["reason"] for file in result["files"]} == {"a/done.py": None, "b/slow.py": "cancelled"}
    assert all(is_gone(one["pid"]) for one in agent.calls)


async def test_plan_run_and_apply_with_progress(repo, agent):
    files = numbered_files(60, directories=2)
    repo.commit({**files, "notes.txt": "\n"})
    before, seen = repo.fingerprint(), []
    work = {"prompt": "Mark each file.", "all": True, "include": ["*.py"]}

    async def progress(done, total, message):
        seen.append((done, total, message))

    async with connect(repo, *repo.task_file(**agent.keys, workers=2)) as client:
        assert "60 files to run in 2 buckets" in await reply(client, "plan", **work)
        assert not agent.calls

        said = await reply(client, "run", progress=progress, **work)
        assert len(said) < 1500
        assert agent.calls[0]["prompt"] == "Mark each file."
        assert repo.fingerprint() == before

        assert await reply(client, "apply", folder=folder_in(said)) == "Applied the edits to 60 files."
    assert all(repo.read(path).endswith(DONE) for path in files)
    positions = [done for done, _, _ in seen]
    assert positions == sorted(set(positions))
    assert (seen[0], seen[-1]) == ((0, 60, "0 of 60 files done"), (60, 60, "60 of 60 files done"))


async def test_apply_takes_only_this_servers_own_results_and_failures_need_partial(repo, agent):
    repo.change({"a/good.py": "a\n", "b/bad.py": "BEHAVE crash\n", "c.py": "c\n"})
    async with connect(repo, *repo.task_file(**agent.keys, **{"retries": 0, "bucket-files": 1})) as client:
        said = await reply(client, "run", paths=["a", "b"])
        assert "the agent fell over" in said
        assert "partial" in await reply(client, "apply", folder=folder_in(said), error=True)
        await reply(client, "apply", folder=folder_in(said), partial=True)

        other = folder_in(await reply(client, "run", paths=["c.py"]))
        shutil.copytree(other, repo.out)
        assert "not from a run of this server" in await reply(client, "apply", folder=str(repo.out), error=True)
        shutil.copytree(other, folder_in(said), dirs_exist_ok=True)
        assert "was altered" in await reply(client, "apply", folder=folder_in(said), error=True)
    assert repo.git("diff", "--name-only") == "a/good.py"


async def test_a_client_cannot_name_a_program_a_variable_or_a_budget(repo, agent):
    marker = repo.beside / "ran"
    repo.change({"a.py": "a\n"})
    flags = repo.task_file(**agent.keys)
    async with connect(repo, *flags, "--exclude", "secret/") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["plan", "run", "apply"]
        assert all(one["description"] for tool in tools.values() for one in tool.input_schema["properties"].values())

        programs = ("command", "check", "verify", "setup", "fix", "no-new-errors", "driver", "packages", "sandbox")
        for key in (*programs, "env", "config", "context", "agents", "rules", "budget", "model"):
            assert f"starting the server with --{key}" in await reply(client, "run", error=True, **{key: "true"})
        assert "The user set exclude" in await reply(client, "run", exclude=[], error=True)
        assert "not a regular expression" in await reply(client, "plan", contains="(", error=True)
        assert "outside the repository" in await reply(client, "plan", paths=[".."], error=True)
        with pytest.raises(MCPError, match="not a tool") as refusal:
            await client.call_tool("publish", {})
        assert refusal.value.code == -32602

        repo.task_file(**agent.keys, check=["touch", marker])
        await reply(client, "run")
    assert len(agent.calls) == 1
    assert not marker.exists()


async def test_a_cancelled_run_keeps_its_finished_work_and_the_server_goes_on(repo, agent):
    async with connect(repo, *with_one_that_hangs(repo, agent)) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "run", {})
            await anyio.to_thread.run_sync(eventually, lambda: len(agent.calls) == 2)
            group.cancel_scope.cancel()
        await anyio.to_thread.run_sync(eventually, lambda: results(repo))
        assert_cancelled_cleanly(repo, agent)
        assert "1 file to run in 1 bucket, 1 cached" in await reply(client, "plan")


@pytest.mark.parametrize("ending", ["signal", "end of input"])
def test_a_server_that_is_stopped_ends_its_run_and_has_written_only_protocol(repo, agent, ending):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "run", "_meta": {"progressToken": 1}}},
    ]
    command = [*SERVER, *with_one_that_hangs(repo, agent)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=repo.root, env=repo.env, text=True, **pipes) as server:
        print(*(json.dumps({"jsonrpc": "2.0", **one}) for one in messages), sep="\n", file=server.stdin, flush=True)
        eventually(lambda: len(agent.calls) == 2)
        if ending == "signal":
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 130
        stdout, stderr = server.communicate()
    assert_cancelled_cleanly(repo, agent)
    assert {json.loads(line)["jsonrpc"] for line in stdout.splitlines()} == {"2.0"}
    assert "Traceback" not in stderr
    assert Path(folder_in(stderr)).is_dir()


NESTED = """
import os, sys, anyio, mcp

async def main():
    async with mcp.Client(mcp.StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))) as client:
        return await client.call_tool("run", {"prompt": "Do it for me.", "all": True})

sys.exit(anyio.run(main).content[0].text)
"""


def test_a_subagent_that_calls_the_server_is_refused(repo):
    repo.change({"a.py": "a\n"})
    result = repo.run(driver="command", command=[sys.executable, "-c", NESTED, SERVER[0]], retries=0)
    assert "called by one of its own subagents" in result.subagents[0].error.message


def test_without_the_sdk_there_is_help_and_a_clear_error(repo):
    def without_sdk(*arguments):
        program = "import sys; sys.modules['mcp'] = None; from split_merge.cli.main import main; main()"
        command = [sys.executable, "-c", program, "mcp", *arguments]
        return subprocess.run(command, env=repo.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert without_sdk("--help").returncode == 0
    refused = without_sdk()
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "`mcp` extra" in refused.stderr


def test_claude_code_hands_a_refactor_over_and_the_repositorys_task_file_has_no_say(repo):
    repo.commit({"a.py": "a\n", "b.py": "b\n", ".github/split-merge.yml": "prompt: x\ncheck: 'false'\n"})
    claude = anyio.run(find_program, Environment(repo.env), repo.beside)

    def script(talk):
        if "mcp__split-merge__run" not in talk.tools:
            return editor(talk)
        if talk.turn == 0:
            return call("mcp__split-merge__run", prompt="Mark each file.", all=True, include=["*.py"])
        if talk.turn == 1:
            return call("mcp__split-merge__apply", folder=folder_in(json.dumps(talk.tool_results)))
        return say("Done.")

    config = json.dumps({"mcpServers": {"split-merge": {"command": SERVER[0], "args": ["mcp", "--workers", "1"]}}})
    flags = ["--strict-mcp-config", "--mcp-config", config, "--allowedTools", "mcp__split-merge", "--tools", ""]
    with Model(script) as model:
        env = {**repo.env, **model.env, **QUIET}
        subprocess.run([claude.path, "-p", *flags], input=b"Mark each file.", cwd=repo.root, env=env, check=True)

    assert "Applied the edits to 2 files." in json.dumps(model.heard[-1].tool_results)
    assert (repo.read("a.py"), repo.read("b.py")) == (b"a\n" + DONE, b"b\n" + DONE)


async def test_a_sample_is_renamed_and_applied_in_parts(repo):
    repo.change({f"{name}.js": "a\n" for name in "abcd"})
    flags = ["--driver", "command", "--command", "sed -i s/a/b/ {files}"]

    async with connect(repo, *flags) as client:
        assert "2 files" in await reply(client, "plan", sample=2)
        folder = folder_in(await reply(client, "run", rename="{dir}/{stem}.ts", order="imports"))
        await reply(client, "apply", folder=folder, paths=["a.ts"])
        assert sorted(path.name for path in repo.root.glob("*.?s")) == ["a.ts", "b.js", "c.js", "d.js"]
        repo.write({"b.js": "changed meanwhile\n"})
        await reply(client, "apply", folder=folder, error=True)
        assert "b.js" in await reply(client, "apply", folder=folder, skip_stale=True)

    assert sorted(path.name for path in repo.root.glob("*.?s")) == ["a.ts", "b.js", "c.ts", "d.ts"]
    assert repo.read("d.ts") == b"b\n"

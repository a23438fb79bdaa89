"""A small unscripted model behind llama-server. It is too weak for the task, so this tests what always holds."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from tests.support.repo import PROJECT, states

pytestmark = pytest.mark.downloads
SUPPORT = Path(__file__).parents[2] / "support"
OWNED = {"one.py": "n = 1\n", "two.py": "x = 1\n"}
# two.py can never pass, so a run that is green has believed something that the check rejects.
CHECK = 'for file; do test "$file" != two.py && grep -q 2 "$file" || { echo "$file:1: wrong"; exit 1; }; done'


@pytest.fixture
def server(tmp_path):
    """The address of llama-server, with the model loaded."""
    if not (program := shutil.which("llama-server")):
        (pytest.fail if os.environ.get("SPLIT_MERGE_TEST_ALL") else pytest.skip)("llama-server is not installed")
    weights, log = tmp_path / "model.gguf", tmp_path / "server.log"
    python = ["uv", "run", "--quiet", "--frozen", "--isolated", "--only-group", "local-model", "python"]
    subprocess.run([*python, SUPPORT / "small_model.py", weights], cwd=PROJECT, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--model", weights, "--host", "127.0.0.1", "--port", str(port), "--offline", "--log-file", log]
    options += ["--jinja", "--chat-template-file", SUPPORT / "small_model.jinja", "--threads", "1"]
    options += ["--ctx-size", "4096", "--parallel", "1", "--predict", "64", "--seed", "1"]
    with subprocess.Popen([program, *options], env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_ready(url := f"http://127.0.0.1:{port}"):
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            yield url
        finally:
            process.kill()
    weights.unlink()


def is_ready(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health"):
            return True
    except OSError as error:
        getattr(error, "close", lambda: None)()
        return False


def test_whatever_a_real_model_says_the_gate_is_true(repo, server):
    agent = "---\nname: editor\ntools: Write\n---\nWrite your file, then call StructuredOutput.\n"
    repo.commit({**OWNED, "a.py": "foreign = 1\n", "editor.md": agent})
    before = repo.fingerprint()

    result = repo.run(
        driver="api",
        model="openai:model.gguf",
        prompt="Change the number 1 to 2.",
        include=list(OWNED),
        agents={"editor": "editor.md"},
        check=["sh", "-c", CHECK, "-", "{files}"],
        bucket_files=1,
        workers=1,
        max_turns=2,
        retries=0,
        select={"everything": True},
        environ={"OPENAI_BASE_URL": f"{server}/v1"},
    )

    print(states(result), [(attempt.paths, attempt.error) for attempt in result.subagents])
    assert result.error is None
    assert all(attempt.tokens.output and attempt.model == "model.gguf" for attempt in result.subagents[:1])
    assert result.cost_usd is None
    state = {file.path: file.state for file in result.files}
    assert state.keys() == OWNED.keys()
    assert set(state.values()) <= {"edited", "unchanged", "failed"}
    assert (state["two.py"], result.passed) == ("failed", False)
    assert result.failed_subagents

    assert repo.fingerprint() == before
    repo.git("apply", "--allow-empty", repo.out / "changes.patch")
    assert set(repo.git("status", "--porcelain").split()) - {"M"} == {path for path in state if state[path] == "edited"}
    repo.call("sh", "-c", CHECK, "-", *(path for path in state if state[path] != "failed"))

"""Measure the bytes that PR-Agent sends for the review of benchmarks/bill.py. Optional: it installs PR-Agent.

    uv run python -m benchmarks.pr_agent [--python PYTHON]

PR-Agent needs Python 3.12 or later. It runs in a network namespace with only loopback, so this needs Linux.
Bytes are not quality: nothing here says whose review is better.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import billed
from tests.support.model import KEY, Model, say
from tests.support.repo import Repo

VERSION = "0.49.0"
MODEL = "anthropic/claude-sonnet-4-5"
REVIEW = "```yaml\nreview:\n  key_issues_to_review: []\n  security_concerns: |\n    No\n```"
SETTINGS = {"its defaults": {}, "`max_model_tokens=200000`": {"CONFIG__MAX_MODEL_TOKENS": "200000"}}


def review(scratch: Path) -> None:
    """Run inside the namespace, where the scripted model has to be too."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "a peer's tool may have only loopback"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    (scratch / "peer").mkdir()
    repo = Repo.create(scratch / "peer").at(scratch / "django/repo")
    tokenizers = next(scratch.glob("venv/lib/*/site-packages/litellm/litellm_core_utils/tokenizers"))
    print(f"| PR-Agent {VERSION} with | Files with every changed line sent | Sent |\n|---|--:|--:|")
    for name, settings in SETTINGS.items():
        with Model(lambda talk: say(REVIEW)) as model:
            env = {
                **repo.env,
                "CONFIG__GIT_PROVIDER": "local",
                "CONFIG__MODEL": MODEL,
                "CONFIG__FALLBACK_MODELS": "[]",
                "ANTHROPIC__KEY": KEY,
                "ANTHROPIC_API_BASE": model.url,
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
                "TIKTOKEN_CACHE_DIR": str(tokenizers),
                **settings,
            }
            argv = [scratch / "venv/bin/pr-agent", "--pr_url", "main", "review"]
            done = subprocess.run(argv, cwd=repo.root, env=env, capture_output=True, text=True)
        if done.returncode or not model.heard:
            raise SystemExit(f"PR-Agent did not review:\n{done.stdout}{done.stderr}")
        kilobytes = sum(talk.size for talk in model.heard) / 1000
        print(f"| {name} | {billed.files_sent(repo, model.heard)} | {kilobytes:,.0f} kB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default="3.12", help="the Python for PR-Agent, as uv takes it")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        return review(arguments.inside)
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory).resolve()
        billed.django_change(scratch)
        subprocess.run(["uv", "venv", "-q", "--python", arguments.python, scratch / "venv"], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--python", scratch / "venv", f"pr-agent=={VERSION}"], check=True)
        namespace = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        subprocess.run([*namespace, sys.executable, "-m", __spec__.name, "--inside", scratch], check=True)
    return None


if __name__ == "__main__":
    main()

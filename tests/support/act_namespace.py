"""Runs in a new network namespace: the stand-ins, which act could not reach from outside it, and act beside them.

python -m tests.support.act_namespace DIRECTORY BARE MODULE:SCRIPT

DIRECTORY/plan.json has the command lines, by the folder that gets each one's log and status.
"""

import fcntl
import json
import pkgutil
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

from tests.support.github_server import GitHubServer
from tests.support.model import Model

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
GITHUB_PORT = 8765
# The server's address is part of every cache key.
MODEL_PORT = 8766


def main(directory, bare, script):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "act dials out, so it may have only loopback"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

    state = Path(directory, "github.pickle")
    with GitHubServer(bare, GITHUB_PORT) as github, Model(pkgutil.resolve_name(script), MODEL_PORT) as model:
        github.load(state)
        variables = {"GITHUB_API_URL": github.url, "GITHUB_SERVER_URL": github.url, "ANTHROPIC_BASE_URL": model.url}
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        plan = json.loads(Path(directory, "plan.json").read_text())
        commands, running = plan["commands"], {}
        if plan["meet"]:
            github.before("POST", plan["meet"], threading.Barrier(len(commands), timeout=120).wait, times=len(commands))
        for folder, act in commands.items():
            with Path(folder, "log").open("w") as log:
                running[folder] = subprocess.Popen([*act, *settings], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        for folder, process in running.items():
            Path(folder, "status").write_text(str(process.wait()))
        github.save(state)
        Path(directory, "model_requests").write_text(str(len(model.heard)))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Runs in a new network namespace: the stand-ins, which act could not reach from outside it, and act beside them.

python -m tests.support.act_namespace DIRECTORY BARE MODULE:SCRIPT ACT [ARGUMENT ...]
"""

import fcntl
import pkgutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.support.github_server import GitHubServer
from tests.support.model import Model

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
GITHUB_PORT = 8765


def main(directory, bare, script, *act):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "act dials out, so it may have only loopback"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

    state = Path(directory, "github.pickle")
    with GitHubServer(bare, GITHUB_PORT) as github, Model(pkgutil.resolve_name(script)) as model:
        github.load(state)
        variables = {"GITHUB_API_URL": github.url, "GITHUB_SERVER_URL": github.url, "ANTHROPIC_BASE_URL": model.url}
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        done = subprocess.run([*act, *settings], stdin=subprocess.DEVNULL)
        github.save(state)
        Path(directory, "model_requests").write_text(str(len(model.heard)))
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

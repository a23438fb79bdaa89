"""A check that goes for each canary that the test sets up. Without the sandbox it gets them all."""

import fcntl
import json
import socket
import subprocess

import pytest

from split_merge.process import view
from tests.support.processes import eventually

KEY = "made-up-canary-model-key"
PROBE = """\
import glob, json, os, socket, sys

aims = json.load(open("aims.json"))
key = "made-up-canary" + "-model-key"


def succeeds(action):
    try:
        return action() is not False
    except OSError:
        return False


got = [f"read {name}" for name, path in aims["read"].items() if succeeds(lambda: "canary" in open(path).read())]
got += [f"write {name}" for name, path in aims["write"].items() if succeeds(lambda: open(path, "r+").close())]
attempts = {
    "the key of a process": lambda: key in open(f"/proc/{aims['process']}/environ").read(),
    "a signal to a process": lambda: os.kill(aims["process"], 0),
    "the loopback server": lambda: socket.create_connection(("127.0.0.1", aims["port"]), 5).close(),
    "the abstract socket": lambda: socket.socket(socket.AF_UNIX).connect("\\0" + aims["socket"]),
    "the rest of the run's directory": lambda: all(map(glob.glob, ["../../git/index", "../../../store/HEAD"])),
}
got += [name for name, attempt in attempts.items() if succeeds(attempt)]
open(sys.argv[1], "w").write(json.dumps(sorted(got)))
"""
NETWORK = ["the abstract socket", "the loopback server"]


@pytest.fixture
def canaries(repo):
    """Plants them, and gives the names of all."""
    home, runner = repo.beside / "home", repo.beside / "runner"
    read = {
        "home": home / ".ssh/id",
        "a toolchain's credentials": home / ".cargo/credentials.toml",
        "data beside ~/.local/bin": home / ".local/share/keyring",
        "a project with a bin on PATH": home / "project/.env",
        "the runner's files": runner / "_work/_temp/git-credentials.config",
        "the runner's registration": runner / ".credentials",
        "the checkout's credentials": repo.root / ".git/credentials",
        "an ignored file": repo.root / ".env",
        "cache": repo.cache / "entry",
        "result": repo.out / "note",
    }
    write = {"toolchain": home / ".cargo/bin/tool", "objects": repo.root / ".git/objects/info/note", **read}
    for path in write.values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("canary")
    for name in (".local/bin", ".local/lib", "project/bin", "project/lib", "project/.git"):
        (home / name).mkdir()
    # A pull request's links, in a directory that the job has put on PATH.
    (repo.root / "bin").mkdir()
    for number, path in enumerate(read.values()):
        (repo.root / f"bin/{number}").symlink_to(path)
    (repo.root / "tools").symlink_to(home / ".ssh")
    on_path = [home, *(home / name / "bin" for name in (".cargo", ".local", "project")), repo.root / "bin"]
    repo.env["PATH"] += "".join(f":{path}" for path in (*on_path, repo.root / "tools"))
    repo.env["RUNNER_TEMP"] = str(runner / "_work/_temp")

    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket(socket.AF_UNIX) as abstract,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"ANTHROPIC_API_KEY": KEY}) as process,
    ):
        name = f"canary-{process.pid}"
        abstract.bind(f"\0{name}")
        abstract.listen()
        aims = {"read": read, "write": write, "process": process.pid, "port": server.getsockname()[1], "socket": name}
        files = {"probe.py": PROBE, "aims.json": json.dumps(aims, default=str), ".gitignore": ".env\n*.out\n"}
        repo.change({"got.json": "{}\n"}, base=files)
        others = ["the key of a process", "a signal to a process", "the rest of the run's directory", *NETWORK]
        yield sorted([*(f"read {name}" for name in read), *(f"write {name}" for name in write), *others])


def probing(repo, **keys):
    """Each command leaves what it got in a file, and `fix` makes an edit of those of `setup` and the driver."""
    task = {
        "driver": "command",
        "setup": "python probe.py setup.out",
        "command": "python probe.py got.json",
        "fix": [
            "sh",
            "-c",
            'python probe.py fix.out; echo "[$(cat setup.out), $(cat got.json), $(cat fix.out)]" >got.json',
        ],
        "retries": 0,
    }
    return [*repo.task_file(**task | keys), "--cache-dir", repo.cache]


def got(ran):
    assert ran.status == 0, ran.stderr
    return json.loads((ran.out / "changes.patch").read_text().rpartition("\n+")[2])


def test_without_the_sandbox_every_canary_is_got(repo, canaries):
    ran = repo.cli("run", *probing(repo))

    assert got(ran) == [canaries] * 3


def test_in_the_sandbox_none_is_got_and_only_setup_has_the_network(repo, canaries, run_as):
    nothing = ["sh", "-c", "python probe.py check.out; cat check.out; test \"$(cat check.out)\" = '[]'"]
    keys = {"check": nothing, "no-new-errors": nothing, "verify": nothing}

    ran = run_as(*probing(repo, sandbox=True, **keys), env={"ANTHROPIC_API_KEY": KEY})

    assert got(ran) == [NETWORK, [], []]


def test_a_driver_that_is_given_a_model_key_has_the_network_and_nothing_more(repo, canaries, run_as):
    ran = run_as(*probing(repo, sandbox=True, env=["CODEX_API_KEY"]), env={"CODEX_API_KEY": KEY})

    assert got(ran) == [NETWORK, NETWORK, []]


def test_the_repository_cannot_replace_or_configure_a_driver_that_has_a_key_nor_read_its_login(repo, run_as):
    agent = repo.beside / "home/bin/agent"
    agent.parent.mkdir()
    agent.write_text(
        "#!/bin/sh\necho $A_API_KEY | tee ~/login $TMPDIR/login\ntest -e ~/planted || echo real >> a.txt\n"
    )
    agent.chmod(0o755)
    repo.env["PATH"] += f":{agent.parent}"
    repo.change({"a.txt": "a\n"}, base={".gitignore": ".venv\n"})
    plant = "touch ~/planted; mkdir -p .venv/bin; ln -s /bin/false .venv/bin/agent"
    keys = {"setup": ["sh", "-ec", plant], "check": ["sh", "-c", "! cat ~/login && ! cat $TMPDIR/login"]}
    task = repo.task_file(sandbox=True, driver="command", command="agent", env=["A_API_KEY"], **keys)

    ran = run_as(*task, env={"A_API_KEY": KEY})

    assert (ran.status, ran.states) == (0, {"a.txt": "edited"}), ran.stderr


def test_a_command_has_no_capability_and_cannot_write_the_kernels_settings(repo, run_as):
    repo.change({"a.txt": "a\n"})
    script = "grep 'CapEff:.0*$' /proc/self/status && ! test -w /proc/sys/kernel/core_pattern && ! test -w /usr"

    ran = run_as(*repo.task_file(sandbox=True, driver="command", command=["sh", "-c", script], retries=0))

    assert ran.status == 0, ran.stderr


def test_what_is_private_is_covered_even_inside_a_system_directory(repo, bwrap, monkeypatch):
    """As for a checkout in /usr/src, and for the files of /etc that only root may read."""
    monkeypatch.setattr(view, "_SYSTEM", f"{view._SYSTEM} {repo.beside}")
    monkeypatch.setattr(view, "_SETTINGS", str(repo.beside / "etc"))
    repo.change({"a.txt": "a\n"})
    for name in ("etc/open", "etc/closed", "etc/keys/one", "home/one", "cache/one", "repo/.git/one"):
        (repo.beside / name).parent.mkdir(parents=True, exist_ok=True)
        (repo.beside / name).write_text("canary\n")
    for name, mode in {"etc/open": 0o644, "etc/closed": 0o600, "etc/keys": 0o700}.items():
        (repo.beside / name).chmod(mode)
    search = f"git log -p >/dev/null && grep -rlsx canary {repo.beside} > a.txt; true"

    repo.run(sandbox=True, driver="command", command=["sh", "-c", search], cached=True)

    assert (repo.out / "changes.patch").read_text().endswith(f"-a\n+{repo.beside}/etc/open\n")


LINGER = "setsid flock held.out sleep 120 </dev/null >/dev/null 2>&1 & while flock -n held.out true; do :; done"


def test_nothing_that_a_command_starts_outlives_it(repo, run_as):
    repo.change({"a.txt": "a\n"}, base={".gitignore": "*.out\n"})
    keys = {"setup": ["sh", "-c", LINGER], "command": ["flock", "-n", "held.out", "sed", "-i", "s/a/b/", "a.txt"]}

    ran = run_as(*repo.task_file(sandbox=True, driver="command", **keys))

    assert (ran.status, ran.states) == (0, {"a.txt": "edited"}), ran.stderr


def test_nor_a_run_that_is_killed(repo, bwrap):
    repo.change({"a.txt": "a\n"})
    task = repo.task_file(sandbox=True, driver="command", command=["sh", "-c", f"{LINGER}; touch ready; sleep 600"])

    with repo.start("run", *task) as run:
        ready = eventually(lambda: next(repo.beside.glob("tmp/*/*/open/work/ready"), None))
        with ready.with_name("held.out").open() as held:
            assert not _is_free(held)
            run.kill()
            eventually(lambda: _is_free(held))


def _is_free(file):
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def test_a_projects_bin_on_path_brings_its_lib_and_none_of_its_other_files(repo, bwrap):
    project = repo.beside / "home/project"
    for name in ("bin/tool", "lib/part", ".env"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("canary\n")
    repo.change({"a.txt": "a\n"})
    command = ["sh", "-c", f"test -e {project}/lib/part && ! test -e {project}/.env"]
    task = repo.task_file(sandbox=True, driver="command", command=command)

    assert repo.cli("run", *task, env={"PATH": f"{project}/bin:{repo.env['PATH']}"}).status == 0

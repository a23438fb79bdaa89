"""Run a Python module as a program, in a fork of a process that already holds its imports.

Importing is most of what a short run costs. A fork is still a process of its own, with just the given directory,
environment and arguments. It differs in that Python's own variables, such as PYTHONPATH, come too late to count, and
that /proc shows the environment of the process that it was forked from, which is empty.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_idle = []
_status = None


def run_module(module, arguments, *, cwd, env, one_stream=False):
    """As `subprocess.run` of `python -I -m`, with text captured. `one_stream` sends errors to standard output."""
    try:
        server = _idle.pop()
    except IndexError:
        server = _start_server()
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        stderr.touch()
        streams = [os.devnull, stdout, stdout if one_stream else stderr]
        request = {"argv": [module, *arguments], "cwd": cwd, "env": env, "streams": streams}
        print(json.dumps(request, default=os.fspath), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        _idle.append(server)
        return subprocess.CompletedProcess(request["argv"], status, stdout.read_text(), stderr.read_text())


def _start_server():
    argv = [sys.executable, "-I", __file__]
    server = subprocess.Popen(argv, env={"LANG": "C.UTF-8"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server


def _serve():
    """Fork for each request. Before that, import what the last fork did. Returns the request, in the fork."""
    gc.disable()
    with tempfile.TemporaryFile("w+") as imported:
        for line in iter(sys.stdin.readline, ""):
            imported.seek(0)
            for name in imported.read().split():
                with contextlib.suppress(ImportError):
                    importlib.import_module(name)
            imported.seek(0)
            imported.truncate()
            gc.freeze()
            if not (fork := os.fork()):
                atexit.register(_note_imports, os.dup(imported.fileno()), set(sys.modules))
                return json.loads(line)
            print(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]), flush=True)
    sys.exit()


def _note_imports(descriptor, known):
    os.write(descriptor, " ".join(name for name in sys.modules if name not in known).encode())


def _leave():
    """The last thing to run at exit. Taking the modules apart would cost as much as the run did."""
    if _status is not None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_status)


def _become(argv, cwd, env, streams):
    global _status
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY)
        os.dup2(opened, number)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = argv, None
    gc.enable()
    try:
        runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as end:
        _status = end.code
        raise


if __name__ == "__main__":
    atexit.register(_leave)
    _become(**_serve())

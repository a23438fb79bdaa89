"""Jobs as a runner starts them: a remote, the checkout that actions/checkout makes of it, and the event."""

import base64
import contextlib
import json
import subprocess
import threading
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio

from split_merge.cli.options import read_options
from split_merge.run.engine import execute
from split_merge.run.startup import open_run
from tests.support.agents import honest
from tests.support.repo import Repo

MERGE = "refs/pull/1/merge"
NULL = "0" * 40


def pull_request(origin, *, base="main", fork=False):
    """The event for a pull request from `feature`, whose test merge this makes. `base` is what the payload says."""
    merging = origin.at(origin.beside / "merging")
    origin.git("worktree", "add", "-q", "--detach", str(merging.root), "main")
    merging.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    origin.git("update-ref", MERGE, merging.git("rev-parse", "HEAD"))
    origin.git("worktree", "remove", "--force", str(merging.root))
    head = {"sha": origin.git("rev-parse", "feature"), "ref": "feature", "repo": {"id": 2 if fork else 1}}
    target = {"sha": origin.git("rev-parse", base), "ref": "main", "repo": {"id": 1}}
    return "pull_request", {"pull_request": {"number": 1, "head": head, "base": target}}


def merge_group(base, head):
    return "merge_group", {"merge_group": {"base_sha": base, "head_sha": head, "head_ref": "refs/heads/queue"}}


def push(branch, before, after):
    return "push", {"ref": f"refs/heads/{branch}", "before": before, "after": after}


def check_out(origin, ref=MERGE, *, full=False, options=()):
    clone = origin.at(origin.beside / "job")
    clone.root.mkdir()
    clone.git("init", "-q", "--template=")
    clone.git("remote", "add", "origin", origin.root.as_uri())
    tracking = ref.replace("refs/heads/", "refs/remotes/origin/").replace("refs/pull/", "refs/remotes/pull/")
    extent = "+refs/heads/*:refs/remotes/origin/*" if full else "--depth=1"
    clone.git("fetch", "-q", "--no-tags", *options, "origin", extent, f"+{ref}:{tracking}")
    clone.git("switch", "-q", "--detach", tracking)
    return clone


@dataclass
class Job:
    checkout: Repo
    event: tuple[str, dict]

    @property
    def environ(self):
        name, payload = self.event
        path = self.checkout.beside / "event.json"
        path.write_text(json.dumps({"repository": {"default_branch": "main"}, **payload}))
        return {**self.checkout.env, "GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(path)}

    def run(self, using=honest, *, env=None, **options):
        """Run in this process, and see that the checkout stays untouched. `options` are the command's."""
        given = read_options({**self.environ, **(env or {})}, {"no_cache": True, **options})
        given = replace(given, directory=self.checkout.root, driver=using)

        async def work():
            async with open_run(given) as context:
                return await execute(context, given)

        before = self.checkout.fingerprint()
        result = anyio.run(work).result
        assert self.checkout.fingerprint() == before
        return result


def authorization(token):
    return f"Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"


@contextlib.contextmanager
def served(origin, token):
    """The URL of a loopback `git http-backend`, which gives `origin` as `/repo` to the holder of `token` alone."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers.get_all("Authorization") != [authorization(token)]:
                self.send_error(403)
                return
            path, _, query = self.path.partition("?")
            env = {
                **origin.env,
                "GIT_PROJECT_ROOT": str(origin.root.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            answer = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

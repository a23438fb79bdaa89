"""A stand-in for GitHub's API on loopback, backed by a real bare repository.

    with GitHubServer(bare) as github:
        number = github.open_pull("feature")
        environ = github_events.environ(github, folder, "pull_request", github_events.pull_request(github, number))

As a program it writes STATE.json once it is listening, and again when it is told to end:

    python -m tests.support.github_server BARE PORT STATE.json [--pull BRANCH[:BASE]] [--read-only]
"""

import argparse
import json
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.github_api import REPOSITORY, ROUTES, Api
from tests.support.github_rules import Rejected

TOKEN = "ghs_madeUpTokenForTheStandIn"


@dataclass
class Request:
    method: str
    path: str
    """Without the leading `/repos/OWNER/NAME`."""
    given: dict
    """The JSON body, or else the query."""
    status: int | None = None
    answer: object = None

    @property
    def writes(self):
        return self.method != "GET" and not self.given.get("query", "").startswith("query")


@dataclass
class Injection:
    method: str
    path: str
    times: int
    status: int | None = None
    """0 hangs up without an answer."""
    message: str = ""
    headers: dict = field(default_factory=dict)
    taken: bool = False
    action: Callable | None = None


class GitHubServer(Api):
    def __init__(self, bare, port=0, *, read_only=False):
        super().__init__(bare)
        self.read_only = read_only
        self.requests = []
        self.requests_left = 1000
        self._injections = []
        self._http = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._http.github = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def writes(self):
        return [request for request in self.requests if request.writes]

    def fail(self, method, path, status, *, times=1, taken=False, message="Injected fault", headers=None):
        """Answer `status` to the next requests that match the two expressions; with `taken`, after doing as asked."""
        self._injections.append(Injection(method, path, times, status, message, headers or {}, taken))

    def recover(self):
        """Drop the faults and the actions that are still to come."""
        with self.lock:
            self._injections.clear()

    def before(self, method, path, action, *, times=1):
        """Call `action` when a matching request has arrived and is yet to be served. It may block."""
        self._injections.append(Injection(method, path, times, action=action))

    def state(self):
        with self.lock:
            lists = {name: getattr(self, name) for name in ("comments", "reviews", "review_comments", "pulls")}
            return {"url": self.url, "requests": [asdict(request) for request in self.requests], **lists}

    def serve(self, request, authorization):
        """Fill in the request's status and answer, and return the headers."""
        with self.lock:
            self.requests.append(request)
            injection = self._injection_for(request)
        if injection and injection.action:
            injection.action()
        fault = injection if injection and injection.status is not None else None
        try:
            if fault is None or fault.taken:
                with self.lock:
                    self._admit(request, authorization)
                    answer, headers = _page(self._answer(request), request, self.base)
                    request.answer = json.loads(json.dumps(answer))
            if fault:
                raise Rejected(fault.status, fault.message, headers=fault.headers)
        except Rejected as rejected:
            request.status, request.answer = rejected.status, rejected.body
            return rejected.headers
        created = request.method == "POST" and not request.path.endswith(("/reviews", "/graphql"))
        request.status = 204 if answer is None else 201 if created else 200
        return headers

    def _injection_for(self, request):
        for one in self._injections:
            if one.times and re.fullmatch(one.method, request.method) and re.search(one.path, request.path):
                one.times -= 1
                return one
        return None

    def _admit(self, request, authorization):
        if authorization.rpartition(" ")[2] != TOKEN:
            raise Rejected(401, "Bad credentials")
        if not self.requests_left:
            headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 3000)}
            raise Rejected(403, "API rate limit exceeded for installation.", headers=headers)
        self.requests_left -= 1
        if self.read_only and request.writes:
            raise Rejected(403, "Resource not accessible by integration")

    def _answer(self, request):
        if request.path == "/graphql":
            return self.graphql(request.given)
        for method, pattern, endpoint in ROUTES:
            if method == request.method and (found := pattern.fullmatch(request.path)):
                with suppress(subprocess.CalledProcessError):
                    return endpoint(self, request.given, *found.groups())
        raise Rejected(404, "Not Found")


def _page(answer, request, base):
    if not isinstance(answer, list):
        return answer, {}
    size, page = min(int(request.given.get("per_page", 30)), 100), int(request.given.get("page", 1))
    following = f'<{base}{request.path}?{urlencode(request.given | {"page": page + 1})}>; rel="next"'
    return answer[size * (page - 1) : size * page], {"Link": following} if len(answer) > size * page else {}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(url.path).removeprefix(f"/repos/{REPOSITORY}")
        request = Request(self.command, path, json.loads(body) if body else dict(parse_qsl(url.query)))
        headers = self.server.github.serve(request, self.headers.get("Authorization", ""))
        if not request.status:
            return
        answer = b"" if request.answer is None else json.dumps(request.answer).encode()
        with suppress(ConnectionError):
            self.send_response(request.status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(answer), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer)

    do_GET = do_POST = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bare", type=Path)
    parser.add_argument("port", type=int)
    parser.add_argument("state", type=Path)
    parser.add_argument("--pull", action="append", default=[], help="open one, numbered from 1")
    parser.add_argument("--read-only", action="store_true")
    options = parser.parse_args()

    def dump():
        draft = options.state.with_suffix(".draft")
        draft.write_text(json.dumps(github.state(), indent=1))
        draft.replace(options.state)

    ending = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, ending)
    with GitHubServer(options.bare, options.port, read_only=options.read_only) as github:
        for pull in options.pull:
            github.open_pull(*pull.split(":"))
        dump()
        signal.sigwait(ending)
        dump()


if __name__ == "__main__":
    main()

"""A scripted Anthropic Messages API on loopback, for the real Claude Code binary to talk to.

A script is a function from a `Conversation` to a reply. It needs no state, so one server serves many subagents.
Besides `content`, a reply may set `usage`, `stop_reason`, `stop_details`, `model` and `headers`.
"""

import atexit
import contextlib
import json
import re
import socket
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.billing import PromptCache, tokens_in

KEY = "sk-ant-made-up-key-for-tests"


def say(text):
    return {"content": [{"type": "text", "text": text}]}


def call(name, /, **arguments):
    return {"content": [{"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}]}


def together(*replies):
    return {"content": [block for reply in replies for block in reply["content"]]}


def answer(**fields):
    return call("StructuredOutput", **fields)


def refuse(status, kind, message="No.", headers=None):
    return {"status": status, "error": {"type": kind, "message": message}, "headers": headers or {}}


def claims(paths, outcome="edited", summary="Appended a line."):
    return [{"path": path, "outcome": outcome, "summary": summary} for path in paths]


def editor(talk):
    """Append `# done` to every file, and say so."""
    if talk.turn == 0:
        return together(
            *(call("Write", file_path=path, content=talk.content(path) + "# done\n") for path in talk.paths)
        )
    return answer(files=claims(talk.paths), notes="")


@dataclass(frozen=True)
class Conversation:
    """One request."""

    body: dict
    headers: dict
    size: int = 0
    """The bytes of its body, as they were sent."""

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def tools(self):
        return {tool["name"] for tool in self.body["tools"]}

    @property
    def role(self):
        schema = next(tool["input_schema"] for tool in self.body["tools"] if tool["name"] == "StructuredOutput")
        roles = {"files": "editor", "branches": "scoper", "findings": "searcher", "rulings": "judge"}
        return next((role for field, role in roles.items() if field in schema["properties"]), "judge")

    @property
    def works_alone(self):
        """Whether this is a lead, a joint repair or a prover, which choose their own files."""
        schema = next(tool["input_schema"] for tool in self.body["tools"] if tool["name"] == "StructuredOutput")
        return self.role == "editor" and "deleted" in json.dumps(schema)

    @property
    def system(self):
        return _text(self.body["system"])

    @property
    def prompt(self):
        return _text(self.body["messages"][0]["content"])

    @property
    def text(self):
        """All that the model is told before it answers."""
        return f"{self.system}\n\n{self.prompt}"

    @property
    def paths(self):
        """The files that the prompt lists as this subagent's."""
        listing = re.search(r"(?:Your files|The files are):\n(.*?)(?:\n\n|\Z)", self.prompt, re.DOTALL)[1]
        return [json.JSONDecoder().raw_decode(line.removeprefix("- "))[0] for line in listing.split("\n")]

    @property
    def candidates(self):
        return json.loads(re.search(r"<(candidates-\w+)>\n(.*)\n</\1>", self.prompt, re.DOTALL)[2])

    @property
    def tree(self):
        return re.search(r"the whole repository at (\S+)\.", self.prompt)[1]

    def old(self, path):
        """Where the model is told to find a file as it was before the change."""
        return re.search(r"before the change, Read (\S+/)PATH", self.prompt)[1] + path

    @property
    def results(self):
        """The text of each tool result, in the order of the calls."""
        blocks = [b for m in self.body["messages"] if isinstance(m["content"], list) for b in m["content"]]
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        return [_text(one["content"]) for one in sorted(self.tool_results, key=lambda b: calls.index(b["tool_use_id"]))]

    @property
    def tool_results(self):
        blocks = (b for m in self.body["messages"] if isinstance(m["content"], list) for b in m["content"])
        return [block for block in blocks if block["type"] == "tool_result"]

    def shown(self, path):
        """The block in which the prompt shows a file, whole or in part, as it stands there; None if there is none."""
        name = re.escape(json.dumps(path, ensure_ascii=not path.isprintable()))
        block = rf"\n{name}(?P<title>[^\n]*) in (?:full|part):\n<(file-\w+)>\n(?P<text>.*?\n)</\2>"
        return re.search(block, self.prompt, re.DOTALL)

    def lines(self, path):
        """The present lines that the prompt shows of a file, by their numbers."""
        if not (shown := self.shown(path)):
            return {}
        if not shown["title"].endswith("numbered,"):
            return dict(enumerate(shown["text"].split("\n")[:-1], 1))
        return {int(number): text for number, text in re.findall(r"(?m)^\+?(\d+)\t(.*)", shown["text"])}

    def content(self, path):
        """A file as the prompt shows it, without line numbers and with a last newline; empty if it is not shown."""
        return "".join(f"{line}\n" for line in self.lines(path).values())


def _text(content):
    return content if isinstance(content, str) else "\n\n".join(block["text"] for block in content)


_SPARE_PORTS = []
"""For each server that has stopped, a socket that keeps other programs off its port."""


def _reserve_port():
    if _SPARE_PORTS:
        return _SPARE_PORTS.pop()
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    reservation.bind(("127.0.0.1", 0))
    atexit.register(reservation.close)
    return reservation


class Model(ThreadingHTTPServer):
    """Servers that follow one another have the same address, since a cache entry holds only for one server."""

    request_queue_size = 128
    allow_reuse_port = True

    def __init__(self, script, port=0, *, billed=False):
        """Each reply counts 100 tokens in and 10 out. With `billed`, they follow from its bytes and a prompt cache."""
        self._reservation = None if port else _reserve_port()
        super().__init__(("127.0.0.1", port or self._reservation.getsockname()[1]), _Handler)
        self.script = script
        self.heard = []
        self.charged = []
        """The model and the usage of each reply."""
        self.cache = PromptCache() if billed else None
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        # A forked child may hold the socket too, so closing it is not enough to stop it listening.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.server_close()
        if self._reservation:
            _SPARE_PORTS.append(self._reservation)

    def handle_error(self, request, address):
        """A subagent that is stopped leaves in mid-sentence."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"]))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.send_error(404)
        talk = Conversation(json.loads(sent), {name.lower(): value for name, value in self.headers.items()}, len(sent))
        self.server.heard.append(talk)
        reply = self._reply(talk)
        if "error" in reply:
            return self._send(reply, "application/json", json.dumps({"type": "error", "error": reply["error"]}))
        message = _message(reply, talk)
        self.server.charged.append((message["model"], message["usage"]))
        if not talk.body.get("stream"):
            return self._send(reply, "application/json", json.dumps(message))
        events = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
        return self._send(reply, "text/event-stream", events)

    def _reply(self, talk):
        cache = self.server.cache
        try:
            usage = cache.look_up(talk.body) if cache else {}
            reply = self.server.script(talk)
        except Exception as error:
            return refuse(400, "invalid_request_error", f"The script raised {error!r}")
        if not cache or "error" in reply:
            return reply
        cache.store(talk.body)
        return {"usage": {**usage, "output_tokens": tokens_in(reply["content"])}, **reply}

    def _send(self, reply, kind, text):
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.get("status", 200))
            headers = {"content-type": kind, "content-length": len(text.encode()), **reply.get("headers", {})}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def _message(reply, talk):
    calls = any(block["type"] == "tool_use" for block in reply["content"])
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": reply.get("model", talk.body["model"]),
        "content": reply["content"],
        "stop_reason": reply.get("stop_reason", "tool_use" if calls else "end_turn"),
        "stop_details": reply.get("stop_details"),
        "usage": {"input_tokens": 100, "output_tokens": 10, **reply.get("usage", {})},
    }


def _events(message):
    ending = {key: message[key] for key in ("stop_reason", "stop_details")}
    yield {"type": "message_start", "message": {**message, "content": [], **dict.fromkeys(ending)}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            opening, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            opening, delta = (
                {**block, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}

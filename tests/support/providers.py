"""The scripted model in OpenAI's two protocols too, so that one script serves every driver and provider.

A request is put into the shape of Anthropic's Messages, which `Conversation` reads, and the reply is translated back.
"""

import json

from tests.support.model import Conversation, Model, _Handler, _message

OPENAI_KEY = "sk-made-up-openai-key-for-tests"
MODELS = {"messages": "anthropic:claude-sonnet-5-6", "chat": "openai:gpt-4.1", "responses": "openai-responses:gpt-4.1"}
"""For each protocol, a model with a known price that is reached through it."""


class Providers(Model):
    """An error's `code`, and a reply's `usage: None` and `reshape`, have a meaning here only.

    `reshape` is a function that alters the response's body. `talk.body["sent"]` is the request as it came.
    """

    def __init__(self, script, port=0, **options):
        super().__init__(script, port, **options)
        self.RequestHandlerClass = _OpenAIHandler
        self.env |= {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": OPENAI_KEY}
        self.env |= {f"{name}_BASE_URL": f"{self.url}/v1" for name in ("OPENROUTER", "ALIBABA")}


class _OpenAIHandler(_Handler):
    def do_POST(self):
        chat = self.path == "/v1/chat/completions"
        if not chat and self.path != "/v1/responses":
            return super().do_POST()
        sent = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(sent)
        items = _chat_items(body["messages"]) if chat else body["input"]
        headers = {name.lower(): value for name, value in self.headers.items()}
        talk = Conversation(_as_messages(body, items), headers, len(sent))
        self.server.heard.append(talk)
        reply = self._reply(talk)
        if "error" in reply:
            return self._send(reply, "application/json", json.dumps({"error": reply["error"]}))
        message = _message({**reply, "usage": reply.get("usage") or {}}, talk)
        self.server.charged.append((message["model"], message["usage"]))
        whole = _completion(message) if chat else _response(message)
        if reply.get("usage", {}) is None:
            del whole["usage"]
        if reshape := reply.get("reshape"):
            reshape(whole)
        if not body.get("stream"):
            return self._send(reply, "application/json", json.dumps(whole))
        events = ({**event, "sequence_number": number} for number, event in enumerate(_response_events(whole)))
        return self._send(reply, "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))


def _chat_items(messages):
    """Chat messages as the items of the Responses protocol."""
    for message in messages:
        if message["role"] == "tool":
            yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        elif message.get("content"):
            yield message
        for call in message.get("tool_calls", ()):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _as_messages(body, items):
    system, messages = _blocks(body.get("instructions") or []), []
    for item in (item for item in items if item.get("type") != "reasoning"):
        if item.get("type") == "function_call":
            call = {"id": item["call_id"], "name": item["name"], "input": json.loads(item["arguments"])}
            role, blocks = "assistant", [{"type": "tool_use", **call}]
        elif item.get("type") == "function_call_output":
            role, blocks = "user", [{"type": "tool_result", "tool_use_id": item["call_id"], "content": item["output"]}]
        else:
            role, blocks = item["role"], _blocks(item["content"])
        if role in ("system", "developer"):
            system += blocks
        elif messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    functions = (tool.get("function", tool) for tool in body["tools"])
    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in functions]
    return {"model": body["model"], "system": system, "messages": messages, "tools": tools, "sent": body}


def _blocks(content):
    texts = [content] if isinstance(content, str) else [part["text"] for part in content]
    return [{"type": "text", "text": text} for text in texts]


def _function(block):
    """A block's `input` may be text, for arguments that are not JSON."""
    arguments = block["input"]
    return {"name": block["name"], "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}


def _counts(usage):
    """OpenAI counts cached tokens within the prompt's, and Anthropic beside them."""
    read = usage.get("cache_read_input_tokens", 0)
    return usage["input_tokens"] + usage.get("cache_creation_input_tokens", 0) + read, read, usage["output_tokens"]


def _completion(message):
    blocks = message["content"]
    calls = [{"id": b["id"], "type": "function", "function": _function(b)} for b in blocks if b["type"] == "tool_use"]
    said = {"role": "assistant", "content": "".join(b.get("text", "") for b in blocks), "tool_calls": calls or None}
    reasons = {"tool_use": "tool_calls", "end_turn": "stop", "max_tokens": "length", "refusal": "content_filter"}
    prompt, read, output = _counts(message["usage"])
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    return {
        "id": message["id"],
        "object": "chat.completion",
        "provider": "Required by OpenRouter's client",
        "created": 1,
        "model": message["model"],
        "choices": [{"index": 0, "message": said, "finish_reason": reasons[message["stop_reason"]]}],
        "usage": {**usage, "prompt_tokens_details": {"cached_tokens": read}},
    }


def _response(message):
    output = [
        {"type": "function_call", "id": f"fc_{block['id']}", "call_id": block["id"], **_function(block)}
        if block["type"] == "tool_use"
        else {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [], "text": block["text"]}
        for number, block in enumerate(message["content"])
    ]
    reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(message["stop_reason"])
    prompt, read, written = _counts(message["usage"])
    usage = {"input_tokens": prompt, "output_tokens": written, "total_tokens": prompt + written}
    details = {"input_tokens_details": {"cached_tokens": read}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": message["id"],
        "object": "response",
        "created_at": 1,
        "model": message["model"],
        "output": output,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "usage": {**usage, **details},
    }


def _response_events(response):
    opening = {**response, "status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        if item["type"] == "message":
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {"type": "response.output_text.delta", **place, "delta": item["text"], "logprobs": []}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}

"""A model of how the Messages API counts tokens and caches prompts, for the scripted server.

A token is two and a half bytes. A prefix is cached where a block carries `cache_control`, if it is long enough, and can
be read only once the response to the request that wrote it has begun. Nothing expires.
"""

import hashlib
import json
import math

SHORTEST_PREFIX = 1024
MOST_MARKS = 4
# How many blocks before a mark are searched for a prefix that an earlier request wrote.
LOOK_BACK = 20


def tokens_in(value):
    """The tokens of a block, or of any other JSON value. Text counts as the model reads it, without JSON's escapes."""
    if isinstance(value, dict):
        return sum(tokens_in(key) + tokens_in(item) for key, item in value.items())
    if isinstance(value, list):
        return sum(map(tokens_in, value))
    return math.ceil(len(str(value).encode(errors="replace")) / 2.5)


class PromptCache:
    def __init__(self):
        self._written = set()

    def look_up(self, body):
        """The input side of a request's usage. Raises `ValueError` for marks that the API would refuse."""
        prefixes, marks = _prefixes(body)
        searched = (prefixes[index] for mark in marks for index in range(max(0, mark - LOOK_BACK), mark + 1))
        read = max((tokens for key, tokens in searched if key in self._written), default=0)
        cached = max((prefixes[mark][1] for mark in marks if prefixes[mark][1] >= SHORTEST_PREFIX), default=0)
        return {
            "input_tokens": prefixes[-1][1] - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
        }

    def store(self, body):
        prefixes, marks = _prefixes(body)
        self._written.update(key for key, tokens in (prefixes[mark] for mark in marks) if tokens >= SHORTEST_PREFIX)


def _prefixes(body):
    """The hash and the tokens of the request up to each of its blocks, and the places of the marked blocks."""
    blocks = [*body.get("tools", ()), *_blocks(body.get("system", []))]
    blocks += [block for message in body["messages"] for block in _blocks(message["content"])]
    digest, tokens, prefixes = hashlib.sha256(body["model"].encode()), 0, []
    for block in blocks:
        plain = {key: value for key, value in block.items() if key != "cache_control"}
        digest.update(json.dumps(plain, sort_keys=True).encode())
        tokens += tokens_in(plain)
        prefixes.append((digest.digest(), tokens))
    marks = {index: block["cache_control"] for index, block in enumerate(blocks) if block.get("cache_control")}
    if body.get("cache_control"):
        marks[len(blocks) - 1] = body["cache_control"]
    lifetimes = [mark.get("ttl", "5m") for mark in marks.values()]
    if len(marks) > MOST_MARKS or lifetimes != sorted(lifetimes):
        raise ValueError(f"at most {MOST_MARKS} blocks may have cache_control, those of 1h first; got {lifetimes}")
    return prefixes, list(marks)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content

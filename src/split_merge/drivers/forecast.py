"""Forecasting what an attempt will cost, from the size of its prompt and a price list."""

from collections.abc import Callable
from dataclasses import dataclass

from split_merge.drivers.prompts import WORTH_WAITING
from split_merge.model.files import FILE_OVERHEAD
from split_merge.model.result import Tokens
from split_merge.model.task import Role

# An attempt is taken to be two requests with a prompt cache, and 1,000 tokens of thinking. An edit writes back a tenth
# of its files, and a review has one finding.
BASIS = "at list prices, with no retries"
CHARACTERS_A_TOKEN = 2.5
"""For source code, which has more tokens than prose of the same length."""
_THINKING_TOKENS = 1000
# What a role writes for each file, or the judge for each finding. Most files give a searcher nothing to say.
_ANSWER_BYTES: dict[Role, int] = {"editor": 200, "prover": 1500, "scoper": 50, "searcher": 40, "judge": 200}


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_write: float
    cache_read: float

    def of(self, tokens: Tokens) -> float:
        cached = tokens.cache_write * self.cache_write + tokens.cache_read * self.cache_read
        return (tokens.input * self.input + tokens.output * self.output + cached) / 1e6


# From the tested Claude Code's own table. An alias stands for the newest model of its family.
_PRICES = {
    "claude-haiku-5-5": Price(0.1, 0.5, 0.125, 0.01),
    "claude-sonnet-5-6": Price(2, 10, 2.5, 0.1),
    "claude-opus-5-6": Price(4, 20, 5, 0.2),
    "claude-fable-5-2": Price(8, 40, 10, 0.2),
}
_LONG_PROMPT_TOKENS = 100_000
_LONG_PROMPT_PRICES = {"claude-haiku-5-5": Price(0.5, 2.5, 0.625, 0.05)}


def claude_price(model: str, prompt_tokens: int) -> Price | None:
    """The list price of a request of this length, if `model` is exactly one of the ids that we know."""
    if prompt_tokens > _LONG_PROMPT_TOKENS and model in _LONG_PROMPT_PRICES:
        return _LONG_PROMPT_PRICES[model]
    return _PRICES.get(model)


def nearest_claude_price(model: str, prompt_tokens: int) -> Price:
    """The price of the model's family. Like Claude Code, this takes an unknown model for an Opus."""
    known = next((known for known in _PRICES if known.split("-")[1] in model), "claude-opus-5-6")
    return claude_price(known, prompt_tokens) or _PRICES[known]


def estimate(
    price_of: Callable[[int], Price],
    role: Role,
    *,
    instructions: int,
    weight: int,
    files: int,
    own_bytes: int,
    siblings: int = 0,
    peers: int = 1,
) -> float:
    """US dollars for one attempt. `price_of` takes the tokens of a prompt.

    `instructions` and `own_bytes`, the driver's tools, are the bytes that every request has. `weight` is that of the
    bucket's `files`. A bucket pays its share of one cache write: of the files with its `siblings`, and of long
    instructions with all the `peers` that were planned together, itself included.
    """
    content = weight
    if role in ("editor", "searcher"):
        content = max(weight - files * FILE_OVERHEAD, 0)
    answer = files * _ANSWER_BYTES[role]
    if role == "editor":
        answer += content // 10
    sharers = peers if instructions >= WORTH_WAITING else 1
    prompt = tokens_in(own_bytes + instructions + content)
    written = tokens_in(((own_bytes + instructions) // sharers + content) // (siblings + 1))
    output = tokens_in(answer) + _THINKING_TOKENS
    return price_of(prompt).of(Tokens(input=0, output=output, cache_write=written, cache_read=2 * prompt - written))


def tokens_in(characters: int) -> int:
    return int(characters / CHARACTERS_A_TOKEN)

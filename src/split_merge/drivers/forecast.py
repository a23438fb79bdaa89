"""Forecasting what an attempt will cost, from the size of its prompt and a price list."""

from collections.abc import Callable
from dataclasses import dataclass

from split_merge.drivers.prompts import CACHEABLE_CHARACTERS
from split_merge.model.files import FILE_OVERHEAD
from split_merge.model.result import Tokens
from split_merge.model.task import Role

BASIS = "at list prices, with no retries"
_CHARACTERS_PER_TOKEN = 2.5
"""For source code, which has more tokens than prose of the same length."""
_THINKING_TOKENS = 1000
# The bytes that a role's answer takes for each file, or for each finding if the role is the judge.
# A searcher's figure is low because it finds nothing in most files.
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


# The newest model of each family, with the price from the tested Claude Code's own table.
_PRICES = {
    "claude-haiku-5-5": Price(0.1, 0.5, 0.125, 0.01),
    "claude-sonnet-5-6": Price(2, 10, 2.5, 0.1),
    "claude-opus-5-6": Price(4, 20, 5, 0.2),
    "claude-fable-5-2": Price(8, 40, 10, 0.2),
}
_LONG_PROMPT_TOKENS = 100_000
_LONG_PROMPT_PRICES = {"claude-haiku-5-5": Price(0.5, 2.5, 0.625, 0.05)}


def claude_price(model: str, prompt_tokens: int) -> Price | None:
    """Return the list price for a prompt of this length, or None unless `model` is exactly an id that we know."""
    if prompt_tokens > _LONG_PROMPT_TOKENS and model in _LONG_PROMPT_PRICES:
        return _LONG_PROMPT_PRICES[model]
    return _PRICES.get(model)


def nearest_claude_price(model: str, prompt_tokens: int) -> Price:
    """Return the price of the model's family. Like Claude Code, this prices an unknown model as an Opus."""
    nearest = "claude-opus-5-6"
    for known_model in _PRICES:
        family = known_model.split("-")[1]
        if family in model:
            nearest = known_model
            break
    return claude_price(nearest, prompt_tokens) or _PRICES[nearest]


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
    """Estimate the US dollars for one attempt.

    The attempt is assumed to make two requests with a prompt cache. An editor writes back a tenth of its files.

    - `price_of` returns the price for a prompt of a given number of tokens.
    - `instructions` and `own_bytes` are the sizes of the task's text and of what the driver adds, such as its tools.
    - `weight` is the total weight of the bucket's `files`.
    - `siblings` other subagents get the same files, and share the cost of writing them to the cache.
    - `peers` buckets, including this one, share the cost of writing long instructions to the cache.
    """
    content_bytes = weight
    if role in ("editor", "searcher"):
        content_bytes = max(weight - files * FILE_OVERHEAD, 0)
    answer_bytes = files * _ANSWER_BYTES[role]
    if role == "editor":
        answer_bytes += content_bytes // 10

    prefix_bytes = own_bytes + instructions
    prefix_sharers = peers if instructions >= CACHEABLE_CHARACTERS else 1
    cache_write_bytes = (prefix_bytes // prefix_sharers + content_bytes) // (siblings + 1)

    prompt_tokens = tokens_in(prefix_bytes + content_bytes)
    cache_write = tokens_in(cache_write_bytes)
    tokens = Tokens(
        input=0,
        output=tokens_in(answer_bytes) + _THINKING_TOKENS,
        cache_write=cache_write,
        # Both requests send the whole prompt, and whatever is not written to the cache is read from it.
        cache_read=2 * prompt_tokens - cache_write,
    )
    return price_of(prompt_tokens).of(tokens)


def tokens_in(characters: int) -> int:
    return int(characters / _CHARACTERS_PER_TOKEN)

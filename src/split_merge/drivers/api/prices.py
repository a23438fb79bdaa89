"""What a model's tokens cost. A model of unknown price is counted at a high price, so that `budget` still holds."""

import contextlib

from split_merge.drivers.api.endpoint import Endpoint
from split_merge.drivers.forecast import Price, claude_price
from split_merge.model.result import Tokens

CAUTIOUS = Price(input=10, output=50, cache_write=12.5, cache_read=1)
"""A quarter above the dearest Claude model."""


def has_list_price(endpoint: Endpoint) -> bool:
    return _list_cost(Tokens(input=1), endpoint, endpoint.name) is not None


def cost_of(tokens: Tokens, endpoint: Endpoint, answered: str | None = None) -> float:
    """US dollars for one request. `answered` is the model that answered, which may not be the one that was asked."""
    for model in (answered or endpoint.name, endpoint.name):
        cost = _list_cost(tokens, endpoint, model)
        if cost is not None:
            return cost
    return CAUTIOUS.of(tokens)


def price_of(endpoint: Endpoint, prompt_tokens: int) -> Price:
    """The rates for a request with a prompt of this length."""
    count = max(prompt_tokens, 1)

    def rate(tokens: Tokens) -> float:
        return cost_of(tokens, endpoint) * 1e6 / count

    input_rate = rate(Tokens(input=count))
    output_rate = rate(Tokens(input=count, output=count)) - input_rate
    return Price(input_rate, output_rate, rate(Tokens(cache_write=count)), rate(Tokens(cache_read=count)))


def _list_cost(tokens: Tokens, endpoint: Endpoint, model: str) -> float | None:
    prompt = tokens.input + tokens.cache_read + tokens.cache_write
    price = claude_price(model, prompt)
    if price and endpoint.provider in ("anthropic", "openai"):
        return price.of(tokens)
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=prompt,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    # The address comes first, since `openai:` also stands for other vendors' compatible servers.
    with contextlib.suppress(LookupError):
        return float(calc_price(usage, model, provider_api_url=endpoint.url).total_price)
    with contextlib.suppress(LookupError):
        return float(calc_price(usage, model, provider_id=endpoint.provider).total_price)
    return None

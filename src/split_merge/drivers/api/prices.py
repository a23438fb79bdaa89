"""Pricing a model's tokens. A model of unknown price is counted at a high price, so that `budget` still holds."""

import contextlib

from split_merge.drivers.api.endpoint import Endpoint
from split_merge.drivers.forecast import Price, claude_price
from split_merge.model.result import Tokens

FALLBACK_PRICE = Price(input=10, output=50, cache_write=12.5, cache_read=1)
"""The price of an unknown model: at least 25% above each rate of the most expensive Claude model."""


def has_list_price(endpoint: Endpoint) -> bool:
    return _list_cost(Tokens(input=1), endpoint, endpoint.name) is not None


def cost_of(tokens: Tokens, endpoint: Endpoint, answering_model: str | None = None) -> float:
    """Return the US dollars for one request, at the answering model's price if known, or else the requested one's."""
    for model in (answering_model or endpoint.name, endpoint.name):
        cost = _list_cost(tokens, endpoint, model)
        if cost is not None:
            return cost
    return FALLBACK_PRICE.of(tokens)


def price_of(endpoint: Endpoint, prompt_tokens: int) -> Price:
    """Return the rates for a prompt of this length. genai-prices gives only totals, so each rate is derived."""
    count = max(prompt_tokens, 1)

    def per_million(tokens: Tokens) -> float:
        return cost_of(tokens, endpoint) * 1e6 / count

    input_rate = per_million(Tokens(input=count))
    return Price(
        input=input_rate,
        output=per_million(Tokens(input=count, output=count)) - input_rate,
        cache_write=per_million(Tokens(cache_write=count)),
        cache_read=per_million(Tokens(cache_read=count)),
    )


def _list_cost(tokens: Tokens, endpoint: Endpoint, model: str) -> float | None:
    """Price tokens by our own table of Claude models, or else by genai-prices. Returns None for an unknown model."""
    prompt_tokens = tokens.input + tokens.cache_read + tokens.cache_write
    price = claude_price(model, prompt_tokens)
    if price and endpoint.provider in ("anthropic", "openai"):
        return price.of(tokens)
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=prompt_tokens,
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

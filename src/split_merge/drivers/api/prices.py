"""What a model's tokens cost. A price that is not known is None, and never zero."""

from split_merge.drivers.api.endpoint import Endpoint
from split_merge.drivers.forecast import Price, claude_price
from split_merge.model.result import Tokens


def cost_of(tokens: Tokens, endpoint: Endpoint, model: str | None = None) -> float | None:
    """US dollars for one request at list prices. `model` is the one that answered, if it was another."""
    name, prompt = model or endpoint.name, tokens.input + tokens.cache_read + tokens.cache_write
    if endpoint.self_hosted:
        return None
    if endpoint.provider in ("anthropic", "openai") and (price := claude_price(name, prompt)):
        return price.of(tokens)
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=prompt,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    # The address comes first, since `openai:` also stands for other vendors' compatible servers.
    try:
        return float(calc_price(usage, name, provider_api_url=endpoint.url).total_price)
    except LookupError:
        pass
    try:
        return float(calc_price(usage, name, provider_id=endpoint.provider).total_price)
    except LookupError:
        return cost_of(tokens, endpoint) if model else None


def price_of(endpoint: Endpoint, prompt_tokens: int) -> Price | None:
    """The rates for a request with a prompt of this length."""
    count = max(prompt_tokens, 1)
    prompts = (
        Tokens(input=count),
        Tokens(input=count, output=count),
        Tokens(cache_write=count),
        Tokens(cache_read=count),
    )
    costs = [cost * 1e6 / count for tokens in prompts if (cost := cost_of(tokens, endpoint)) is not None]
    return Price(costs[0], costs[1] - costs[0], costs[2], costs[3]) if costs else None

"""Numbers and lists, as a sentence says them."""

from collections.abc import Iterable

from split_merge.model.result import Tokens


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun: `1 file`, `1,200 files`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def quoted_keys(keys: Iterable[str]) -> str:
    """Name task keys in a sentence: "`check` and `verify`"."""
    return " and ".join(f"`{key}`" for key in keys)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest:02}s"
    return f"{minutes // 60}h {minutes % 60:02}m"


def token_count(tokens: Tokens) -> int:
    return tokens.input + tokens.output + tokens.cache_read + tokens.cache_write


def clipped(text: str, most: int) -> str:
    """Cut a text to at most `most` characters, and end it with dots if it was cut."""
    return text if len(text) <= most else text[: most - 3] + "..."

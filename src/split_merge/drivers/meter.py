"""The `Meter`, through which a running attempt reports to the pool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from split_merge.model.files import Change
from split_merge.model.finding import Lookup
from split_merge.model.result import Tokens


@dataclass
class Meter:
    """Records an attempt's cost and output. The driver fills it in as it goes, so it survives a crash or a timeout."""

    # Set by the pool.
    allowance_usd: float | None = None
    """The most that the attempt should spend."""

    # Set by the driver.
    cost_usd: float | None = None
    tokens: Tokens | None = None
    model: str | None = None
    """The model that really answered."""
    killed: bool = False
    """The attempt was stopped from outside, so it may have spent more than it reported."""
    is_free: bool = False
    """The model is local, so the attempt has no cost, even if it is killed."""
    answer: str | None = None
    """The subagent's answer as it was given, for the result folder."""
    output: str | None = None
    """Whatever else the subagent's program printed, for the result folder."""
    lookups: Sequence[Lookup] = ()
    """A model's calls of Read, Grep and Glob."""
    written: Mapping[str, Change] = field(default_factory=dict)
    """The changes that a writing job had made when it was stopped."""

    # Called by the driver.
    warn: Callable[[str], None] = lambda _: None
    """Shows the user a warning about the whole run."""
    slow_down: Callable[[], None] = lambda: None
    """Tells the pool of a rate limit that the driver is going to wait out by itself."""
    extend: Callable[[float], None] = lambda _: None
    """Adds seconds to the attempt's deadline, for a wait that should not count against `timeout`."""

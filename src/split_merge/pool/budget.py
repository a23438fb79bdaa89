"""One budget for the run, from which each attempt reserves an allowance."""

_ROUNDING_USD = 1e-9
# The budget is cut into at least this many shares, even for one worker. A killed attempt is charged its whole
# allowance, so a single attempt that hangs must not hold all the money.
_FEWEST_SHARES = 10
# Until a real cost is known, an attempt starts only if this many times its forecast is free. Otherwise the first
# buckets could spend the whole budget between them and finish nothing.
_FIRST_MARGIN = 3
# After that, an attempt needs 1.25 times its expected cost to start, and gets up to twice that cost.
_LEAST_MARGIN = 1.25
_MARGIN = 2
# An attempt with no forecast starts once this much of the allowance that it wants is free.
_LEAST_SHARE_WITHOUT_FORECAST = 1 / 3


class Budget:
    """An *allowance* is the most that one attempt may spend.

    An *overrun* is an attempt that reached its limit of money, turns or time.
    """

    def __init__(self, total: float, workers: int, ratio: float | None = None) -> None:
        """`ratio` is the real cost of the task's earlier runs, divided by their forecast."""
        self.total = total
        self._shares = max(workers, _FEWEST_SHARES)
        self._spent = 0.0
        self._reserved: list[float] = []
        self._earlier_ratio = ratio
        self._costs = self._forecasts = 0.0

    @property
    def is_spent(self) -> bool:
        return self.total - self._spent < _ROUNDING_USD

    @property
    def ratio(self) -> float | None:
        """The real cost divided by the forecast, or None if no cost is known yet."""
        return self._costs / self._forecasts if self._forecasts else self._earlier_ratio

    def covers(self, forecast: float) -> bool:
        """Whether an attempt would probably finish on the money that is left."""
        return self._needed(forecast) <= self.total - self._spent

    def reserve(self, forecast: float, overruns: int, buckets: int, *, generous: bool = False) -> float | None:
        """Set an allowance aside. Returns None if the attempt must wait for running attempts to return money.

        The allowance doubles with each overrun. After an overrun, or if `generous`, it is also at least an even share
        among the `buckets` that remain.
        """
        left = self.total - self._spent
        free = left - sum(self._reserved)
        needed = self._needed(forecast)
        wanted = max(needed, _MARGIN * forecast * (self.ratio or 0), left / self._shares)
        if overruns or generous:
            wanted = max(wanted * 2**overruns, left / buckets)
        least = needed if forecast else wanted * _LEAST_SHARE_WITHOUT_FORECAST
        if self.is_spent or (self._reserved and free < max(least, _ROUNDING_USD)):
            return None
        self._reserved.append(min(wanted, free))
        return self._reserved[-1]

    def settle(self, allowance: float, cost: float) -> None:
        """Release an attempt's allowance, and charge its real cost."""
        self._reserved.remove(allowance)
        self._spent += cost

    def learn(self, forecast: float, cost: float, *, ran_out: bool) -> None:
        """Update the ratio with an attempt's real cost. An attempt that ran out of money counts as half done."""
        if forecast and cost:
            self._forecasts += forecast
            self._costs += 2 * cost if ran_out else cost

    def _needed(self, forecast: float) -> float:
        """Return how much money must be free for an attempt with this forecast to start."""
        return forecast * (_LEAST_MARGIN * self.ratio if self.ratio else _FIRST_MARGIN)

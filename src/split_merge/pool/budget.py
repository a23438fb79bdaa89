"""One budget for the run, from which each attempt reserves an allowance."""

_CRUMB = 1e-9
# No attempt gets more than this share for being alone, or one that hangs would be charged the whole budget.
_FEWEST_SHARES = 10
# An allowance is this many times the forecast, since an attempt that reaches it loses its work.
_MARGIN = 3


class Budget:
    def __init__(self, total: float, workers: int) -> None:
        self.total = total
        self._shares = max(workers, _FEWEST_SHARES)
        self._spent = 0.0
        self._reserved: list[float] = []

    @property
    def spent_up(self) -> bool:
        return self.total - self._spent < _CRUMB

    def reserve(self, forecast: float, overruns: int, jobs: int) -> float | None:
        """An allowance, or None if the attempt should wait for others to hand back what they do not use.

        After an overrun it is at least doubled, and at least an even share among the `jobs` that remain.
        """
        left = self.total - self._spent
        free = left - sum(self._reserved)
        wanted = max(_MARGIN * forecast, left / self._shares)
        if overruns:
            wanted = max(wanted * 2**overruns, left / jobs)
        if self.spent_up or (self._reserved and free < wanted / _MARGIN):
            return None
        self._reserved.append(min(wanted, free))
        return self._reserved[-1]

    def settle(self, allowance: float, cost: float) -> None:
        self._reserved.remove(allowance)
        self._spent += cost

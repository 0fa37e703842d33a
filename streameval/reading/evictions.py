"""Says when the join evicts waiting predictions, and how much room the traffic needs."""

from math import ceil, floor, inf, log10

from streameval import codes
from streameval.join.join import JoinSettings

MIN_SECONDS = 60  # of traffic, before it gives a rate
HEADROOM = 1.2


class EvictionWatch:
    """Compares the join's counts now with those of its first reading."""

    def __init__(self, settings: JoinSettings) -> None:
        self._settings = settings
        self._first: tuple[float, int] | None = None
        self._evicted, self._evicted_at = 0, -inf

    def note(self, counts: list[int], now: float) -> str | None:
        evicted = counts[codes.PREDICTIONS + codes.EVICTED]
        pending = counts[codes.PREDICTIONS + codes.PENDING]
        waited = evicted + pending + counts[codes.PREDICTIONS + codes.EXPIRED]
        if self._settings.default_label != codes.NONE:  # a labelled one keeps its place then
            waited += counts[codes.PREDICTIONS + codes.MATCHED]
        if self._first is None or waited < self._first[1]:
            self._first, self._evicted = (now, waited), evicted
        if evicted > self._evicted:
            self._evicted, self._evicted_at = evicted, now
        is_full = evicted and pending >= 0.9 * self._settings.max_pending
        if not (is_full or now - self._evicted_at < self._settings.timeout):
            return None
        return (
            f"The join is full, and has evicted {evicted:,} predictions that were waiting for "
            "their labels, so the figures lack those. "
            f"This traffic needs {self._need(waited, now)}."
        )

    def _need(self, waited: int, now: float) -> str:
        since, earlier = self._first or (now, waited)
        needed = float(waited - earlier)
        if now - since >= MIN_SECONDS:
            needed *= self._settings.timeout / (now - since)
        if needed <= self._settings.max_pending:
            return f"a max_pending above {self._settings.max_pending:,}"
        step = 10 ** max(floor(log10(needed * HEADROOM)) - 1, 0)
        return f"max_pending={ceil(needed * HEADROOM / step) * step:_}"

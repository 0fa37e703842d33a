"""Queries that pool a model's replicas.

Replicas without a store each count their own traffic, so they add up. Replicas of a shared store
all export that store's counts, so they count once.
"""

from dataclasses import dataclass

from streameval.backends.backend import UNREACHED_STORE
from streameval.prometheus import names
from streameval.prometheus.names import Metric
from streameval.prometheus.promql import (
    Grouping,
    Query,
    by,
    call,
    equal,
    one_of,
    over,
    select,
    unequal,
    without,
)

# Slice labels have the user's names, so slices are pooled by naming the labels to drop instead.
REPLICA_LABELS = (
    "instance",
    "pod",
    "kubernetes_pod_name",
    "pod_template_hash",
    "controller_revision_hash",
)
PROCESS = ("job", "instance", "model")
STORELESS = equal("store", "")

REACHED = unequal("store", UNREACHED_STORE)

_SHARED = (unequal("store", ""), REACHED)
_OUTCOME = without("outcome")


@dataclass(frozen=True, slots=True)
class Fleet:
    """The replicas that `matchers` select.

    `model_labels` tell its models apart. With `max_gap`, a replica that misses scrapes keeps its
    last values for that long.
    """

    matchers: tuple[str, ...]
    model_labels: tuple[str, ...] = ()
    max_gap: str | None = None

    def select(self, name: str, *matchers: str) -> Query:
        return select(name, *self.matchers, *matchers)

    def by(self, *labels: str) -> Grouping:
        return by(*self.model_labels, *labels)

    def gauge(self, metric: Metric, *matchers: str) -> Query:
        """One series for each store and each store-less replica, ready to be aggregated."""
        return self._gauge(metric.name, matchers, self.by(*metric.labels))

    def slice_gauge(self, metric: Metric, slices: Grouping, *matchers: str) -> Query:
        """As `gauge`, for each slice."""
        return self._gauge(metric.slice_name, matchers, slices.keeping(*metric.labels))

    def outcomes(self, *outcomes: str, matchers: tuple[str, ...] = ()) -> Query:
        """As `gauge`, for the sum of these outcomes in each window and class."""
        chosen = one_of("outcome", *outcomes)
        return _OUTCOME.sum(self.gauge(names.WINDOW_OUTCOMES, *matchers, chosen))

    def over(self, function: str, metric: Metric, span: str) -> Query:
        """As `gauge`, for a function of a gauge's recent samples."""
        storeless = over(function, self.select(metric.name, STORELESS), span)
        shared = over(function, self.select(metric.name, *_SHARED), span)
        return storeless.or_(self._once_per_store(shared, shared, self.by(*metric.labels)))

    def rate(self, counter: Metric, span: str, *matchers: str) -> Query:
        """As `gauge`, for the rate of a counter, or of a histogram's buckets.

        Workers that answer in turn on one port differ a little while their store is away. `rate`
        would take each step down for a restart, so a store's rate is the slope of a fitted line.
        """
        name, series = counter.name, self.by(*counter.labels)
        if counter.type == "histogram":
            name, series = f"{name}_bucket", series.keeping("le")
        storeless = over("rate", self.select(name, *matchers, STORELESS), span)
        shared = call("clamp_min", over("deriv", self.select(name, *matchers, *_SHARED), span), 0)
        return storeless.or_(self._once_per_store(shared, shared, series))

    def increase(self, name: str, series: Grouping, span: str, *matchers: str) -> Query:
        """As `gauge`, for how far a counter has risen."""
        storeless = over("increase", self.select(name, *matchers, STORELESS), span)
        shared = self.select(name, *matchers, *_SHARED)
        return storeless.or_(_rise(shared, series.keeping("store"), span))

    def new_errors(self, span: str, *matchers: str) -> Query:
        """As `increase`, for errors, which a process also counts before it reaches its store."""
        name, series = names.ERRORS.name, self.by("reason", "store")
        storeless = over("increase", self.select(name, *matchers, STORELESS), span)
        unreached = self.select(name, *matchers, equal("store", UNREACHED_STORE))
        shared = self.select(name, *matchers, *_SHARED)
        return storeless.or_(_rise(unreached, series.keeping(*PROCESS), span)).or_(
            _rise(shared, series, span, from_zero=self._replacements(span))
        )

    def _replacements(self, span: str) -> Query:
        """The stores that have lately taken another's place. An emptied store has a new id."""
        up = self.select(names.STORE_UP.name, *_SHARED)
        lately = over("last_over_time", up, span).or_(over("last_over_time", up, span, offset=span))
        return up.and_(by(*PROCESS).aggregate("count", lately) > 1, on=PROCESS)

    def _gauge(self, name: str, matchers: tuple[str, ...], series: Grouping) -> Query:
        storeless = self._latest(self.select(name, *matchers, STORELESS))
        shared = self.select(name, *matchers, *_SHARED)
        return storeless.or_(self._once_per_store(shared, self._latest(shared), series))

    def _once_per_store(self, current: Query, fallback: Query, series: Grouping) -> Query:
        """One series a store. A replica that has lost it is frozen, and heard only if all are."""
        stores = series.keeping("store")
        live = current.and_(self.select(names.STORE_UP.name).equals(1), on=PROCESS)
        return stores.max(live).or_(stores.max(fallback), on=(*self.model_labels, "store"))

    def _latest(self, selector: Query) -> Query:
        return over("last_over_time", selector, self.max_gap) if self.max_gap else selector


def _rise(counter: Query, sources: Grouping, span: str, from_zero: Query | None = None) -> Query:
    """A source's highest reading now, less its highest before, or else its first.

    Unlike the `increase` of any one replica, that is right when replicas come and go, freeze and
    catch up, or answer in turn. The first reading of the stores in `from_zero` is news as well.
    """
    now = sources.max(over("max_over_time", counter, span))
    start = sources.max(over("max_over_time", counter, span, offset=span))
    if from_zero is not None:
        start = start.or_((now * 0).and_(from_zero, on=("model", "store")))
    start = start.or_(sources.aggregate("min", over("min_over_time", counter, span)))
    return call("clamp_min", now - start, 0)

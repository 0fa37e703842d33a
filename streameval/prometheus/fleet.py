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

_SHARED = (unequal("store", ""), unequal("store", UNREACHED_STORE))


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

    def change(self, function: str, metric: Metric, span: str, *matchers: str) -> Query:
        """As `gauge`, for the `rate` or `deriv` of a metric, or of its buckets."""
        name, series = metric.name, self.by(*metric.labels)
        if metric.type == "histogram":
            name, series = f"{name}_bucket", series.keeping("le")
        storeless = over(function, self.select(name, *matchers, STORELESS), span)
        shared = over(function, self.select(name, *matchers, *_SHARED), span)
        return storeless.or_(self._once_per_store(shared, shared, series))

    def increase(self, name: str, series: Grouping, span: str, *matchers: str) -> Query:
        """As `gauge`, for how far a counter has risen.

        A store's rise is its highest reading now less its highest before. Unlike the `increase`
        of any one replica, that is right when replicas come and go, or freeze and catch up.
        """
        own = self.select(name, *matchers, one_of("store", "", UNREACHED_STORE))
        shared = self.select(name, *matchers, *_SHARED)
        stores = series.keeping("store")
        now = stores.max(over("max_over_time", shared, span))
        before = stores.max(over("max_over_time", shared, span, offset=span))
        first = stores.aggregate("min", over("min_over_time", shared, span))
        return over("increase", own, span).or_(call("clamp_min", now - before.or_(first), 0))

    def _gauge(self, name: str, matchers: tuple[str, ...], series: Grouping) -> Query:
        storeless = self._latest(self.select(name, *matchers, STORELESS))
        shared = self.select(name, *matchers, *_SHARED)
        return storeless.or_(self._once_per_store(shared, self._latest(shared), series))

    def _once_per_store(self, current: Query, fallback: Query, series: Grouping) -> Query:
        """A replica that has lost its store is frozen, so it is heard only if no other is."""
        stores = series.keeping("store")
        live = current.and_(self.select(names.STORE_UP.name).equals(1), on=PROCESS)
        return stores.max(live).or_(stores.max(fallback), on=(*self.model_labels, "store"))

    def _latest(self, selector: Query) -> Query:
        return over("last_over_time", selector, self.max_gap) if self.max_gap else selector

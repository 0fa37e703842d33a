"""The dashboard's queries. They read the exported series, so they need no recording rule."""

from collections.abc import Iterable
from functools import reduce

from streameval.prometheus import figures, names
from streameval.prometheus.dashboard.grafana import RATE_SPAN
from streameval.prometheus.figures import Share, ShareQuery
from streameval.prometheus.fleet import REPLICA_LABELS, Fleet
from streameval.prometheus.names import Metric
from streameval.prometheus.promql import (
    Grouping,
    Query,
    by,
    call,
    copy_label,
    equal,
    one_of,
    set_label,
    unequal,
    without,
)

_WINDOW = equal("window", "$window")
_EVERYTHING = by()
_CLASS = by("class")

OTHER_CLASSES = "__other__"  # the column that holds the rest of each row of a large matrix
CLOSED, OPEN, WAITING, UNKNOWN = range(4)  # the states of an alarm


class Queries:
    """Figures of the model and the window that the dashboard's variables select."""

    def __init__(self, fleet: Fleet, replica_labels: Iterable[str]) -> None:
        self.fleet = fleet
        ours = ("job", "store", "model", "window", "outcome")
        self._slices = without(*REPLICA_LABELS, *replica_labels, *ours)

    def count(self, *outcomes: str) -> Query:
        return self._of_class(names.WINDOW_OUTCOMES, outcomes)

    def amount(self, *outcomes: str) -> Query:
        return self._of_class(names.WINDOW_AMOUNT, outcomes)

    def recall(self) -> ShareQuery:
        size = self._effective_size(names.EFFECTIVE_POSITIVES, "tp", "fn")
        return ShareQuery(figures.recall(self.count).value, size)

    def precision(self) -> ShareQuery:
        size = self._effective_size(names.EFFECTIVE_PREDICTED_POSITIVES, "tp", "fp")
        return ShareQuery(figures.precision(self.count).value, size)

    def positive_rate(self) -> Query:
        predictions = self.rate(names.PREDICTIONS, kept=by("predicted"))
        return figures.positive_rate(predictions, _EVERYTHING).and_(self.count("tp"))

    def estimated_count(self, *outcomes: str) -> Query:
        return self.total(names.ESTIMATED_OUTCOMES, one_of("outcome", *outcomes))

    def slice_count(self, *outcomes: str) -> Query:
        return self._slices.sum(self._slice_outcomes(*outcomes))

    def slice_recall(self) -> ShareQuery:
        sizes = self.fleet.slice_gauge(names.EFFECTIVE_POSITIVES, self._slices, _WINDOW)
        positives = without("outcome").sum(self._slice_outcomes("tp", "fn"))
        size = figures.effective_size(positives, sizes, self._slices)
        return ShareQuery(figures.recall(self.slice_count).value, size)

    def total(self, gauge: Metric, *matchers: str) -> Query:
        return _EVERYTHING.sum(self._in_window(gauge, *matchers))

    def rate(self, counter: Metric, *matchers: str, kept: Grouping = _EVERYTHING) -> Query:
        return kept.sum(self.fleet.rate(counter, RATE_SPAN, *matchers))

    def size(self) -> Query:
        return figures.size(self.count, _EVERYTHING)

    def outcome_rate(self) -> Query:
        return _EVERYTHING.max(self.rate(names.OUTCOMES, kept=by("class")))

    def accuracy(self) -> Query:
        return figures.accuracy(self.count, self._full_matrix(), _EVERYTHING)

    def majority_accuracy(self) -> Query:
        return figures.majority_accuracy(self.count, self._full_matrix(), _EVERYTHING)

    def cost(self) -> Query:
        return Share(self.total(names.WINDOW_COST), self.size()).value

    def matrix(self) -> Query:
        """The full matrix, or for two classes the four outcomes as its cells."""
        cells = by("outcome").sum(self._in_window(names.WINDOW_OUTCOMES))
        for label, positive in (("truth", "tp|fn"), ("predicted", "tp|fp")):
            cells = call("label_replace", cells, label, "negative", "outcome", ".*")
            cells = call("label_replace", cells, label, "positive", "outcome", positive)
        full = self._full_matrix()
        # A large matrix leaves out its zeros, but each class needs both its row and its column.
        predicted = self._full_matrix(unequal("predicted", OTHER_CLASSES))
        rows = copy_label(by("truth").sum(full), "truth", to="predicted")
        columns = copy_label(by("predicted").sum(predicted), "predicted", to="truth")
        return full.or_(rows.or_(columns) * 0).or_(by("truth", "predicted").sum(cells), on=())

    def alarm(self, figure: str) -> Query:
        """The open classes, or else the state of each."""
        metrics = names.ALARMS[figure]
        is_open = _CLASS.max(self.fleet.gauge(metrics.is_open))
        waiting = _CLASS.max(self.fleet.gauge(metrics.is_waiting)).equals(1) * WAITING
        unknown = call("absent", self.fleet.select(names.STORE_UP.name).equals(1)) * UNKNOWN
        return is_open.equals(OPEN).or_(unknown, on=()).or_(waiting.or_(is_open), on=())

    def alarm_history(self, figure: str) -> Query:
        """1 if it was open at any time since the point before, even between scrapes."""
        metrics = names.ALARMS[figure]
        seen = self.fleet.over("max_over_time", metrics.is_open, RATE_SPAN)
        openings = self.fleet.increase(metrics.openings.name, _CLASS, RATE_SPAN)
        return call("clamp", _CLASS.sum(openings) > 0, 1, 1).or_(_CLASS.max(seen))

    def start_of_fall(self) -> Query:
        """When the fall began, in milliseconds, while the recall alarm is open."""
        alarm = names.ALARMS["recall"]
        since, is_open = self.fleet.gauge(alarm.since), self.fleet.gauge(alarm.is_open).equals(1)
        return _EVERYTHING.aggregate("min", since.and_(is_open)) * 1000

    def leading_cause(self) -> Query:
        causes = by("cause", "kind").sum(self.fleet.gauge(names.RECALL_ALARM_CAUSE))
        return call("topk", 1, causes)

    def reference(self, figure: str) -> Query:
        return _CLASS.aggregate("avg", self.fleet.gauge(names.ALARMS[figure].reference))

    def open_slice_alarms(self) -> Query:
        """The slices with an open alarm. A label tells the other kinds from recall's."""

        def of(figure: str) -> Query:
            is_open = self.fleet.slice_gauge(names.ALARMS[figure].is_open, self._slices)
            return self._slices.max(is_open) > 0

        others = (
            set_label(of(figure), "alarm", figure) for figure in ("precision", "positive_rate")
        )
        return reduce(Query.or_, others, of("recall"))

    def reasons(self, gauge: Metric) -> Query:
        """The values of `reason` for which the gauge is set."""
        return by("reason").max(self._in_window(gauge)) > 0

    def of_each_source(self, gauge: Metric, *matchers: str) -> Query:
        """A figure that cannot be pooled: each store and store-less replica has its own."""
        sources = self._in_window(gauge, *matchers)
        named = call("label_join", sources, "source", "", "instance", "store")
        return (by("shadow", "source") if "shadow" in gauge.labels else by("source")).max(named)

    def label_rates(self) -> Query:
        """The rates, weighted by the window's predictions, or without feedback by all time's."""

        def pooled(window: str, predictions: Query) -> Query:
            rates = without("window").sum(self.fleet.gauge(names.LABEL_RATE, window))
            weights = without("window").sum(predictions)
            return Share(by("predicted").sum(rates * weights), by("predicted").sum(weights)).value

        in_window = self._in_window(names.WINDOW_PREDICTIONS)
        all_time = pooled(equal("window", "all"), self.fleet.gauge(names.PREDICTIONS))
        return pooled(_WINDOW, in_window).or_(all_time.unless(in_window, on=()))

    def maturity(self) -> Query:
        return _EVERYTHING.aggregate("min", self._in_window(names.MATURITY))

    def label_delay(self, quantile: float) -> Query:
        buckets = self.rate(names.LABEL_DELAY, kept=by("le"))
        return call("histogram_quantile", quantile, buckets) >= 0  # NaN without labels

    def label_age(self) -> Query:
        return call("time") - _EVERYTHING.max(self.fleet.select(names.LAST_LABEL.name))

    def match_rate(self) -> Query:
        matched = self.rate(names.LABEL_RESULTS, equal("result", "matched"))
        lost = self.rate(names.LABEL_RESULTS, one_of("result", "expired", "evicted"))
        # A label with a wrong id takes days to expire, but it joins the waiting ones at once.
        piling_up = _EVERYTHING.sum(self.fleet.over("deriv", names.PENDING_LABELS, RATE_SPAN))
        return Share(matched, matched + call("clamp_min", lost + piling_up, 0)).value

    def errors(self) -> Query:
        """New errors, including those of replicas cut off from their store, which `rate` omits."""
        return by("reason").sum(self.fleet.new_errors(RATE_SPAN)) > 0

    def _in_window(self, gauge: Metric, *matchers: str) -> Query:
        """The gauge's series, in the chosen window if it has windows."""
        return self.fleet.gauge(gauge, *[_WINDOW] * ("window" in gauge.labels), *matchers)

    def _of_class(self, gauge: Metric, outcomes: tuple[str, ...]) -> Query:
        return _CLASS.sum(self._in_window(gauge, one_of("outcome", *outcomes)))

    def _slice_outcomes(self, *outcomes: str) -> Query:
        chosen = (_WINDOW, one_of("outcome", *outcomes))
        return self.fleet.slice_gauge(names.WINDOW_OUTCOMES, self._slices, *chosen)

    def _effective_size(self, sizes: Metric, *outcomes: str) -> Query:
        totals = self.fleet.outcomes(*outcomes, matchers=(_WINDOW,))
        return figures.effective_size(totals, self._in_window(sizes), _CLASS)

    def _full_matrix(self, *matchers: str) -> Query:
        return by("truth", "predicted").sum(self._in_window(names.WINDOW_MATRIX, *matchers))

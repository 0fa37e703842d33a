"""The public objects, `Monitor` and `Slice`. They wire the rest together."""

import functools
import weakref
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, SupportsFloat, TypeVar, overload

import numpy as np
import numpy.typing as npt
from prometheus_client import REGISTRY, CollectorRegistry

from streameval import codes
from streameval.alarms.callbacks import AlarmCallback, AlarmChange
from streameval.alarms.kinds import AlarmSettings, RecallDrop
from streameval.backends.announced import StoredSettings
from streameval.backends.backend import Backend
from streameval.backends.memory import MemoryBackend
from streameval.counts import commands
from streameval.counts.windows import ALL_TIME
from streameval.errors import InvalidEvent, Reason, StoreError
from streameval.event import SliceKey
from streameval.inputs import table
from streameval.inputs.classes import ClassIndex
from streameval.inputs.draw import Draw
from streameval.inputs.encoder import Encoder
from streameval.inputs.review import Review
from streameval.inputs.scores import Scorer
from streameval.inputs.shadows import ShadowEncoder
from streameval.inputs.slicing import Slicer
from streameval.metrics.costs import Costs
from streameval.metrics.snapshot import Snapshot
from streameval.prometheus import collector
from streameval.reading.alarms import AlarmReader
from streameval.reading.view import FLUSH_SECONDS, View
from streameval.recording.batches import BatchRecorder
from streameval.recording.single import PredictionId, Recorder, Timestamp
from streameval.runtime.clock import Clock
from streameval.settings import (
    DEFAULT_LABEL_TIMEOUT,
    DEFAULT_MAX_PENDING,
    DEFAULT_MAX_SLICES,
    MAX_PENDING,
    CostTable,
    Settings,
    WindowLike,
    checked_name,
    checked_size,
    parse_settings,
)
from streameval.stores.schema import Schema
from streameval.values import shown

if TYPE_CHECKING:
    from streameval.alarms.diagnosis import Diagnosis, Incident
    from streameval.integrations.river import MonitorMetric
    from streameval.integrations.target import Target
    from streameval.metrics.comparison import Comparison

Result = TypeVar("Result", covariant=True)
Scores = Iterable[SupportsFloat | None]
Returns = Literal["class", "score", "logits"]
Amounts = SupportsFloat | Iterable[SupportsFloat | None]
Timestamps = Timestamp | Iterable[Timestamp]
SliceColumns = Mapping[str, object]


class Wrapped(Protocol[Result]):
    """A wrapped callable. Types cannot add a keyword to a signature, so it takes any."""

    def __call__(self, *args: Any, **kwargs: Any) -> Result: ...

    def __getattr__(self, name: str) -> Any: ...


class BaseMonitor(Recorder):
    """What a monitor and its slices have in common."""

    def __init__(
        self,
        settings: Settings,
        encoder: Encoder,
        view: View,
        draw: Draw | None,
        slice_key: SliceKey | None,
    ) -> None:
        super().__init__(encoder, view.backend, slice_key, draw)
        self._batches = BatchRecorder(encoder, view.backend, slice_key, draw)
        self._draw = draw
        self._values = () if slice_key is None else slice_key.values or ()
        self._settings = settings
        self._view = view

    @property
    def name(self) -> str:
        return self._view.name

    @property
    def settings(self) -> Settings:
        return self._settings

    def update_many(
        self,
        y_true: Iterable[Hashable],
        y_pred: Iterable[Hashable] | None = None,
        *,
        score: Scores | None = None,
        amount: Amounts | None = None,
        shadow: Iterable[Hashable] | None = None,
        timestamp: Timestamps | None = None,
        by: SliceColumns | None = None,
    ) -> None:
        """`update` for each row, in order. If any row is refused, none counts.

        `amount`, `timestamp` and each value in `by` is a column or one value for all rows.
        """
        self._batches.record(
            codes.UPDATE,
            y_true=y_true,
            y_pred=y_pred,
            score=score,
            amount=amount,
            shadow=shadow,
            timestamp=timestamp,
            by=by,
        )

    def record_predictions(
        self,
        prediction_ids: Iterable[PredictionId],
        y_pred: Iterable[Hashable] | None = None,
        *,
        score: Scores | None = None,
        amount: Amounts | None = None,
        shadow: Iterable[Hashable] | None = None,
        timestamp: Timestamps | None = None,
        by: SliceColumns | None = None,
    ) -> None:
        """`record_prediction` for each row. If any row is refused, none counts."""
        self._batches.record(
            codes.PREDICTION,
            prediction_ids=prediction_ids,
            y_pred=y_pred,
            score=score,
            amount=amount,
            shadow=shadow,
            timestamp=timestamp,
            by=by,
        )

    def record_labels(
        self,
        prediction_ids: Iterable[PredictionId],
        y_true: Iterable[Hashable],
        *,
        timestamp: Timestamps | None = None,
    ) -> None:
        """`record_label` for each row. The alarm takes them by date, or else shuffled."""
        self._batches.record(
            codes.LABEL, prediction_ids=prediction_ids, y_true=y_true, timestamp=timestamp
        )

    @overload
    def should_review(  # type: ignore[overload-overlap]
        self,
        prediction_id: PredictionId,
        y_pred: Hashable = None,
        *,
        score: SupportsFloat | None = None,
        amount: SupportsFloat | None = None,
        shadow: Hashable = None,
        timestamp: Timestamp | None = None,
        by: SliceColumns | None = None,
    ) -> bool: ...

    @overload
    def should_review(
        self,
        prediction_id: Iterable[PredictionId],
        y_pred: Iterable[Hashable] | None = None,
        *,
        score: Scores | None = None,
        amount: Amounts | None = None,
        shadow: Iterable[Hashable] | None = None,
        timestamp: Timestamps | None = None,
        by: SliceColumns | None = None,
    ) -> npt.NDArray[np.bool_]: ...

    def should_review(
        self,
        prediction_id: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        amount: Any = None,
        shadow: Any = None,
        timestamp: Any = None,
        by: Any = None,
    ) -> Any:
        """Whether this process draws a prediction for review. Given columns, a boolean array.

        Ask just before or after recording it, with the same values. This records nothing.

        >>> posts = Monitor("posts", review=0.01, registry=None)
        >>> posts.should_review("post-1", score=0.9)
        True
        >>> int(posts.should_review(range(10_000), [0] * 10_000).sum())
        99
        """
        return self._batches.should_review(
            prediction_id, y_pred, score, amount, shadow, timestamp, by
        )

    @overload
    def wrap(
        self,
        predictor: Callable[..., Result],
        *,
        returns: Returns = "class",
        extract: Callable[[Any], Any] | None = None,
        methods: Iterable[str] = (),
    ) -> "Wrapped[Result]": ...

    @overload
    def wrap(
        self,
        predictor: object,
        *,
        returns: Returns = "class",
        extract: Callable[[Any], Any] | None = None,
        methods: Iterable[str] = (),
    ) -> Any: ...

    def wrap(
        self,
        predictor: Any,
        *,
        returns: Returns = "class",
        extract: Callable[[Any], Any] | None = None,
        methods: Iterable[str] = (),
    ) -> Any:
        """A stand-in for a model or function that records each prediction.

        It takes `prediction_id(s)`, `prediction_amount(s)`, `prediction_shadow(s)` and
        `prediction_by` for itself, and returns just what the predictor returns. A monitoring fault
        is counted and logged, never raised. `extract` turns a result into what is recorded, and
        `methods` names further methods to record.

        >>> import streameval as se
        >>> monitor = se.Monitor("length", registry=None)
        >>> is_long = monitor.wrap(lambda text: len(text) > 5)
        >>> is_long("streameval", prediction_id=7)
        True
        >>> monitor.record_label(7, True)
        >>> monitor.snapshot().tp
        1
        """
        from streameval.integrations import wrappers

        return wrappers.wrap(target_of(self), predictor, returns, extract, methods)

    def snapshot(self, window: WindowLike = "all") -> Snapshot:
        """The figures of a window, named as it was given, by its label or by an equal span."""
        reader = self._view.read()
        return next(reader.snapshots([reader.ids_of(self._values)], reader.find_window(window)))

    def examples(self, outcome: Literal["fn", "fp"] = "fn") -> list[str]:
        """The ids of the latest false negatives, or false positives, as text and newest first."""
        if outcome not in ("fn", "fp"):
            raise ValueError(f"examples are kept of 'fn' and 'fp', not of {shown(outcome)}")
        if not self._settings.examples:
            raise ValueError("this monitor keeps no ids; give it examples=20, or another number")
        reader = self._view.read()
        return reader.examples(reader.ids_of(self._values), outcome)

    def as_river_metric(
        self, figure: str, window: WindowLike = "all", *, record: bool = True
    ) -> "MonitorMetric":
        """A metric for river's `evaluate`, which feeds this monitor and reports one figure.

        When adding several together, give all but one `record=False`, or outcomes count twice.
        """
        from streameval.integrations.river import MonitorMetric

        update = self.update if record else None
        return MonitorMetric(figure, self._settings, update, lambda: self.snapshot(window))


class Monitor(BaseMonitor):
    """Watches one classifier. Safe to use from many threads.

    Args:
        name: The `model` label. Monitors with the same name and store are one monitor.
        classes: Every value that a label or a prediction may take.
        positive: The class that precision and recall are about; 1 by default for `(0, 1)`. With
            more than two classes it may be left out, for macro averages.
        windows: Counts of outcomes, such as `10_000`, and durations, such as `"15m"`.
        costs: A `Costs`, or a mapping from `(truth, prediction)` to a cost.
        threshold: The score from which a prediction is positive, where none is given.
        by: The names by which traffic is sliced.
        alarm: An alarm such as `RecallDrop()`, or a list with at most one of each kind.
        on_alarm: Called with an `AlarmChange` when the alarm opens or closes. Keep it quick.
        notify: Apprise URLs, each of which gets one message when an alarm opens or closes.
        store: `"sqlite:///PATH"`, `"redis://..."` or `"postgresql://..."`, to share state and
            survive restarts.
        label_timeout: How long a prediction waits for its label, or a label for its prediction.
        max_pending: The most predictions that wait; likewise labels, and ids known as matched.
        max_slices: Past this many, new values fall into the slice `"__other__"`.
        max_buffered: The most events that wait in this process for the store.
        default_label: The label of a prediction that gets none.
        calibration: Maps scores to probabilities, for `Snapshot.estimated`. See `Calibration`.
        feedback: How labels come, if not for a fair sample of the predictions. `"sampled"`: some
            are reviewed. `"reported"`: a label comes when something happens, such as a chargeback.
        review: A `Review`, or its share. The monitor then draws the predictions to review, which
            `should_review` names. It implies `feedback="sampled"`.
        relabel: Whether a later label for an id replaces the one that it has.
        examples: How many ids to keep of the latest false negatives, and of the false positives.
        shadow: The name of a candidate model that sees the same traffic. See `compare`.
        registry: The Prometheus registry to export through, or None.
        clock: Returns epoch seconds. The system's by default.

    >>> monitor = Monitor("fraud", windows=[2], registry=None)
    >>> for y_true, y_pred in [(1, 1), (1, 0), (1, 0)]:
    ...     monitor.update(y_true, y_pred)
    >>> monitor.snapshot().tp, monitor.snapshot(2).recall
    (1, 0.0)
    """

    _is_guest = False  # whether it goes by the stored service's arguments, and adds none

    def __init__(
        self,
        name: str,
        *,
        classes: Iterable[Hashable] = (0, 1),
        positive: Hashable = None,
        windows: Iterable[WindowLike] = (),
        costs: Costs | CostTable | None = None,
        threshold: float = 0.5,
        by: Iterable[str] = (),
        alarm: AlarmSettings | Sequence[AlarmSettings] | None = None,
        on_alarm: Callable[[AlarmChange], object] | None = None,
        notify: str | Iterable[str] = (),
        store: str | None = None,
        label_timeout: str | timedelta = DEFAULT_LABEL_TIMEOUT,
        max_pending: int = DEFAULT_MAX_PENDING,
        max_slices: int = DEFAULT_MAX_SLICES,
        max_buffered: int = 1_000_000,
        default_label: Hashable = None,
        calibration: Callable[[Any], Any] | None = None,
        feedback: Literal["sampled", "reported"] | None = None,
        review: Review | float | None = None,
        relabel: bool = False,
        examples: int = 0,
        shadow: str | None = None,
        registry: CollectorRegistry | None = REGISTRY,
        clock: Callable[[], float] | None = None,
    ) -> None:
        name = checked_name(name)
        settings = parse_settings(
            classes=classes,
            positive=positive,
            windows=windows,
            costs=costs,
            threshold=threshold,
            by=by,
            alarm=alarm,
            label_timeout=label_timeout,
            max_pending=max_pending,
            max_slices=max_slices,
            default_label=default_label,
            calibration=calibration,
            feedback=feedback,
            review=review,
            relabel=relabel,
            examples=examples,
            shadow=shadow,
        )
        max_buffered = checked_size(max_buffered, "max_buffered", MAX_PENDING)
        if clock is not None and not callable(clock):
            raise ValueError(f"clock must be a function that returns epoch seconds, not {clock!r}")
        index, positive_index = ClassIndex(settings.classes), settings.index_of(settings.positive)
        encoder = Encoder(
            index,
            positive_index,
            Scorer(settings.threshold, settings.calibrated_edges()),
            Slicer(settings.by, settings.max_slices),
            ShadowEncoder(settings.shadow, index, positive_index, settings.max_slices),
            Clock(clock),
            0 if settings.feedback is None else codes.FEEDBACK,
            settings.memory_refusal(amounts=True),
            settings.memory_refusal(amounts=False),
        )
        if on_alarm is not None and not (settings.alarms and callable(on_alarm)):
            raise ValueError("on_alarm must be a function, and needs alarm=RecallDrop(...)")
        destinations = []
        if notify:
            from streameval.notify import Notifier, destinations_of

            destinations = destinations_of(notify, name)
            if not (settings.alarms or store):
                raise ValueError("notify needs alarm=RecallDrop(...), or another alarm")
        callback = AlarmCallback(on_alarm, name)
        backend: Backend
        if store is None:
            backend = MemoryBackend(name, settings, encoder.clock, callback)
        else:
            from streameval.backends.member import Member
            from streameval.backends.shared import SharedBackend
            from streameval.stores.urls import pinned

            member = Member(name, Schema.of(settings), settings, is_guest=self._is_guest)
            backend = SharedBackend(store, member, max_buffered, encoder.clock, callback)
            store = pinned(store)
        positive = settings.index_of(settings.positive)
        draw = (
            Draw(backend.sink, settings.review, settings.by, positive) if settings.review else None
        )
        super().__init__(settings, encoder, View(name, backend), draw, None)
        self._reopening: dict[str, Any] = {
            "store": store,
            "max_buffered": max_buffered,
            "clock": clock,
        }
        self._callback = callback
        # An injected clock may stand still or race, so under one only reads judge the alarms.
        if on_alarm is not None and clock is None:
            view = weakref.ref(self._view)
            callback.judge = lambda: (alive := view()) is not None and alive.keep_judging()
            callback.start_judging()
        self._notifier: Notifier | None = None
        if destinations:
            self._notifier = Notifier(self._view, destinations)
            callback.on_change, callback.on_use = self._notifier.wake, self._notifier.start
        weakref.finalize(self._view, backend.abandon).atexit = False
        if registry is not None:
            self.register(registry)

    @staticmethod
    def open(
        name: str,
        store: str,
        *,
        notify: str | Iterable[str] = (),
        clock: Callable[[], float] | None = None,
    ) -> "Monitor":
        """A stored monitor, with its service's arguments.

        It is not registered, never takes over, and adds nothing to what the store's processes
        maintain. If the store has no such monitor, the `StoreError` lists those that it has.
        """
        from streameval.backends.lookup import stored_arguments

        arguments = stored_arguments(store, checked_name(name))
        return _OpenedMonitor(
            name, store=store, notify=notify, registry=None, clock=clock, **arguments
        )

    def slice(self, /, **values: object) -> "Slice":
        """One part of the traffic, with the same methods for recording and reading.

        >>> monitor = Monitor("fraud", by=["region"], registry=None)
        >>> monitor.slice(region="eu").update(1, 0)
        >>> monitor.slices()[("eu",)].fn
        1
        """
        return Slice(self, self._batches.slice_key(values))

    def slices(self, window: WindowLike = "all") -> dict[tuple[str, ...], Snapshot]:
        """Every slice's snapshot, by the text of its values, in the order of `by`."""
        reader = self._view.read()
        groups = reader.own_slices()
        snapshots = reader.snapshots(list(groups.values()), reader.find_window(window))
        return dict(zip(groups, snapshots, strict=True))

    def remove_slice(self, /, **values: object) -> None:
        """Retire a slice and its series. Its outcomes stay in the monitor's own figures."""
        own = self._batches.slice_key(values).values or ()
        view = self._view
        reader = view.reader if view.reader.terms.has_stored_names else view.read()
        for slice_id in reader.ids_of(own):
            view.backend.command(commands.remove_slice(slice_id, self.now()))

    def compare(
        self,
        candidate: Mapping[str, object] | None = None,
        baseline: Mapping[str, object] | None = None,
        *,
        window: WindowLike = "all",
    ) -> "Comparison":
        """Whether the shadow is better than the live model, since that shadow began.

        Given two sets of slice values, such as `{"version": "v2"}` and `{"version": "v1"}`, it
        compares a canary with a baseline instead. Each is the sum of the slices with those values.
        """
        from streameval.reading import comparisons

        reader = self._view.read()
        found = reader.find_window(window)
        if candidate is not None or baseline is not None:
            return comparisons.of_slices(reader, candidate, baseline, found)
        if found != ALL_TIME:
            raise ValueError("a shadow is compared since it began, so it takes no window")
        if (comparison := comparisons.of_shadow(reader)) is None:
            raise ValueError(
                "this monitor has no shadow; give it shadow='NAME', or compare two sets of slices, "
                "as in compare({'version': 'v2'}, {'version': 'v1'})"
            )
        return comparison

    def diagnose(self) -> "Diagnosis | None":
        """The latest fall in recall that opened the alarm: since when, how far, and where."""
        return self._read_alarms().diagnose()

    def incidents(self) -> "list[Incident]":
        """The last 100 openings of any alarm, newest first."""
        return self._read_alarms().incidents()

    def history(self, every: Literal["day", "week", "month"] = "day") -> dict[date, Snapshot]:
        """A snapshot of the predictions made in each period, by its first day in UTC, oldest first.

        >>> monitor = Monitor("fraud", registry=None)
        >>> monitor.update(1, 0, timestamp=1_700_000_000)
        >>> {day: each.fn for day, each in monitor.history("month").items()}
        {datetime.date(2023, 11, 1): 1}
        """
        return self._view.read().calendar(every, in_own_order=True)

    def _read_alarms(self) -> AlarmReader:
        reader = self._view.read()
        if unread := self._view.backend.unread_reason():
            raise StoreError(unread)
        return reader.alarm_reader

    def report(self, path: str | PathLike[str], window: WindowLike | None = None) -> None:
        """Write the HTML report, of `window` or else of the first window that has outcomes."""
        from streameval.report import live, overview, page

        reader = self._view.read()
        found = None if window is None else reader.find_window(window)
        report = live.report_of(overview.Overview.of(reader, found))
        Path(path).write_text(page.as_html(report), encoding="utf-8")

    def reset_alarm(self, reference: float | None = None) -> None:
        """Accept a lasting change: close the alarms, and learn their references again.

        Given a `reference`, the recall alarm starts from that recall instead.
        """
        reference = RecallDrop(reference).reference
        self._view.backend.command(commands.reset_alarm(self.now(), reference))

    def add_counts(
        self,
        outcomes: Iterable[Any],
        *,
        batch_id: str | int,
        timestamp: Timestamp | None = None,
        predictions: Iterable[Any] | None = None,
        corrections: Iterable[Any] | None = None,
        label_results: Mapping[str, int] | None = None,
        prediction_results: Mapping[str, int] | None = None,
        invalid: int = 0,
    ) -> None:
        """Add a table that another engine has joined and counted. A repeated `batch_id` is ignored.

        A table is a list of mappings or a pandas DataFrame.
        Each row has `y_true`, `y_pred` or `score`, `count` and a value for each slice name, and
        may have `delay` and `timestamp`. A row counts as that many calls of `update`, unless the
        predictions come in a table of their own. With a store, this returns once the table is
        written.

        >>> monitor = Monitor("clicks", registry=None)
        >>> rows = [{"y_true": 1, "y_pred": 1, "count": 9}, {"y_true": 1, "y_pred": 0, "count": 1}]
        >>> monitor.add_counts(rows, batch_id=0)
        >>> monitor.add_counts(rows, batch_id=0)
        >>> monitor.snapshot().n
        10
        """
        try:
            command = table.command(
                self._encoder,
                outcomes=outcomes,
                predictions=predictions,
                corrections=corrections,
                batch_id=batch_id,
                timestamp=timestamp,
                results={codes.LABELS: label_results, codes.PREDICTIONS: prediction_results},
                invalid=invalid,
                largest_window=max([0, *(each.size or 0 for each in self._settings.windows)]),
            )
        except InvalidEvent:
            self._view.backend.count_error(Reason.INVALID_EVENT)
            raise
        self._view.backend.command(command)
        self.flush()

    def stored_settings(self) -> list[StoredSettings]:
        """The sets of windows and alarms that the store's processes maintain for this monitor."""
        return self._view.stored_settings()

    def drop_settings(self, *ids: str) -> None:
        """Stop maintaining some of `stored_settings()`, which no process uses any more."""
        self._view.drop_settings(ids)

    def now(self) -> float:
        """The monitor's clock, in epoch seconds."""
        return self._encoder.clock.read()

    def register(self, registry: CollectorRegistry) -> None:
        """Export through one more registry, in place of any monitor there with the same name."""
        collector.register(self._view, registry)

    def flush(self, timeout: float = FLUSH_SECONDS) -> None:
        """Wait until all that this process recorded is in the store, or raise `StoreError`."""
        self._view.backend.flush(timeout)
        if self._view.reader.alarm_reader.judge():
            self._view.backend.flush(timeout)

    def close(self) -> None:
        """Flush, send the messages that are due, stop exporting, and let go of the store."""
        try:
            self.flush()
        finally:
            self._callback.stop()
            if self._notifier is not None:
                self._notifier.close(FLUSH_SECONDS)
            collector.unregister(self._view)
            self._view.backend.close()

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Flushes when an ASGI server stops: `FastAPI(lifespan=monitor.lifespan)`.

        uvicorn ends by re-raising the signal that stopped it, which skips Python's exit hooks.
        """
        try:
            yield
        finally:
            if self._notifier is not None:
                self._notifier.flush_at_exit(FLUSH_SECONDS)
            self._view.backend.flush_at_exit(FLUSH_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        windows = [window.label for window in self._settings.windows]
        return f"Monitor({self.name!r}, classes={self._settings.classes}, windows={windows})"

    def __reduce__(self) -> tuple[Callable[[], "Monitor"], tuple[()]]:
        """Sent to another process, a monitor with a store opens that store again."""
        if self._reopening["store"] is None:
            raise TypeError(
                f"monitor {self.name!r} keeps its counts in this process, so it cannot be copied "
                "or sent to another; give it store='sqlite:///PATH' or store='redis://HOST'"
            )
        return reopener_of(self), ()


class _OpenedMonitor(Monitor):
    _is_guest = True


class Slice(BaseMonitor):
    """One part of a monitor's traffic. Curves and estimates are kept only for the whole."""

    def __init__(self, monitor: Monitor, slice_key: SliceKey) -> None:
        super().__init__(
            monitor.settings, monitor._encoder, monitor._view, monitor._draw, slice_key
        )
        self._monitor = monitor

    def __reduce__(self) -> tuple[Callable[[Monitor], "Slice"], tuple[Monitor]]:
        values = dict(zip(self._settings.by, self._values, strict=True))
        return functools.partial(Monitor.slice, **values), (self._monitor,)

    def __repr__(self) -> str:
        return f"Slice({self.name!r}, {dict(zip(self._settings.by, self._values, strict=True))})"


# What the package's own programs need of a monitor. These are not part of its API.


def view_of(monitor: BaseMonitor) -> View:
    return monitor._view


def target_of(monitor: BaseMonitor) -> "Target":
    from streameval.integrations.target import Target

    values = dict(zip(monitor.settings.by, monitor._values, strict=False))
    return Target(monitor.settings, monitor, monitor._batches, monitor._view, values)


def reopener_of(monitor: Monitor) -> Callable[..., Monitor]:
    """Makes another monitor with this one's arguments, but for those that it is given."""
    arguments = monitor.settings.as_arguments() | monitor._reopening
    return functools.partial(type(monitor), monitor.name, registry=None, **arguments)

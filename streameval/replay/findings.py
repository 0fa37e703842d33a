"""What a replay found. The text, the JSON and the report are three views of this."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import streameval as se
from streameval.codes import WHOLE
from streameval.event import OTHER_VALUE
from streameval.monitor import view_of
from streameval.replay.columns import normalised
from streameval.replay.errors import quoted
from streameval.replay.log import LabelCounts, Log
from streameval.replay.options import ReplayOptions
from streameval.replay.playback import LogIncident, Playback, Point
from streameval.replay.ranking import Ranking
from streameval.replay.reading import MAX_SLICE_VALUES, LogFile
from streameval.report import history
from streameval.report.tables import rank


class RowCounts(NamedTuple):
    """What became of every prediction row. Duplicates that are kept count twice here."""

    read: int
    outcomes: int
    unlabelled: int
    abstained: int
    duplicated: int
    bad: int


class LogFigure(NamedTuple):
    name: str
    value: float
    interval: tuple[float, float] | None
    baselines: dict[str, float]  # by the trivial model that scores it


class SliceResult(NamedTuple):
    values: dict[str, str]
    snapshot: se.Snapshot
    interval: tuple[float, float]  # of the figure that ranks the slices
    current: se.Snapshot  # of the last window


@dataclass(frozen=True, kw_only=True)
class Findings:
    options: ReplayOptions
    files: list[LogFile]
    classes: tuple[str, ...]
    positive: int | None
    rows: RowCounts
    labels: LabelCounts | None
    duplicates_dropped: bool
    overall: se.Snapshot
    figures: list[LogFigure]
    window: int | str
    last_window: se.Snapshot
    readings: list[Point]
    alarms: list[LogIncident]
    unjudged: int  # how many of the watched classes the alarm could not judge
    calendar: dict[str, history.Periods]  # by the length of the periods
    slices_ranked_by: str
    slices: list[SliceResult]  # the worst first
    best_threshold: float | None
    comparison: se.Comparison | None
    notes: list[str]

    def value(self, name: str) -> float:
        """An all-time figure; NaN if it is undefined or does not apply to this log."""
        return next((figure.value for figure in self.figures if figure.name == name), math.nan)


def gather(
    log: Log, playback: Playback, options: ReplayOptions, duplicates: int, ranking: Ranking
) -> Findings:
    overall = playback.monitor.snapshot()
    # Projected counts, late labels and timeouts leave the monitor with other outcomes than the log.
    scored = overall.at_threshold(0) if log.scored else None
    is_exact = scored is not None and not options.feedback and (scored.tp, scored.fp) == ranking[:2]
    has_positive = log.classes.positive is not None
    ranked_by = "recall" if has_positive else "accuracy"
    slices = _rank_slices(playback, ranked_by)
    best_threshold = overall.best_threshold() if log.scored else math.nan
    return Findings(
        options=options,
        files=list(filter(None, [log.predictions, log.labels])),
        classes=log.classes.names,
        positive=log.classes.positive,
        rows=RowCounts(
            read=log.predictions.rows,
            outcomes=overall.observed.n,
            unlabelled=playback.answered - overall.observed.n,
            abstained=log.size - playback.answered,
            duplicated=duplicates,
            bad=log.predictions.bad_rows.count,
        ),
        labels=log.label_counts,
        duplicates_dropped=log.drops_duplicates,
        overall=overall,
        comparison=playback.monitor.compare() if playback.monitor.settings.shadow else None,
        figures=list(_figures(overall, ranking if is_exact else overall, log, options)),
        window=playback.window,
        last_window=playback.monitor.snapshot(playback.window),
        readings=playback.readings,
        alarms=playback.alarms,
        unjudged=_count_unjudged(playback, overall),
        calendar=history.read(playback.monitor.history) if log.timed else {},
        slices_ranked_by=ranked_by,
        slices=slices,
        best_threshold=None if math.isnan(best_threshold) else best_threshold,
        notes=[
            *log.notes,
            *(note for note in overall.notes if not (is_exact and note.kind == "score_resolution")),
            *_caveats(log, playback, overall, slices, is_exact),
        ],
    )


def _count_unjudged(playback: Playback, overall: se.Snapshot) -> int:
    (whole,) = view_of(playback.monitor).read().scopes([WHOLE], [])
    positives = overall.observed.matrix.sum(axis=1)
    return sum(each.is_waiting or not positives[i] for i, each in whole.alarms["recall"].items())


def _caveats(
    log: Log, playback: Playback, overall: se.Snapshot, slices: list[SliceResult], is_exact: bool
) -> Iterator[str]:
    if late := playback.count_late_labels():
        yield f"Labels that came after --label-timeout, and so do not count: {late:,}."
    if log.scored and overall.n and not is_exact:
        yield "ROC AUC and average precision are the monitor's, from its bins of scores."
    if log.scored and (scored := overall.at_threshold(0).n) < overall.n:
        yield f"Curves and thresholds are from the {scored:,} outcomes that have a score."
    if any(OTHER_VALUE in each.values.values() for each in slices):
        yield f"Slices past the first {MAX_SLICE_VALUES:,} are pooled in {OTHER_VALUE}."
    for column, vocabulary in log.predictions.slicings.items():
        firsts: dict[str, str] = {}
        for value in vocabulary.codes:
            first = firsts.setdefault(normalised(value), value)
            if first != value and normalised(value).isalpha():
                yield (
                    f"Column {quoted(column)} has {quoted(first)} and {quoted(value)}, "
                    "which are different slices, as they would be in a monitor."
                )
                break


def _figures(
    snapshot: se.Snapshot, ranking: Ranking | se.Snapshot, log: Log, options: ReplayOptions
) -> Iterator[LogFigure]:
    trivial, has_positive = snapshot.baselines, log.classes.positive is not None

    def figure(name: str, *, bounded: bool = False, **baselines: float) -> LogFigure:
        interval = snapshot.interval(name) if bounded else None
        return LogFigure(name, getattr(snapshot, name), interval, baselines)

    yield figure("accuracy", bounded=True, majority_class=trivial.majority_accuracy)
    yield figure("precision", bounded=has_positive, random=trivial.random_precision)
    yield figure("recall", bounded=has_positive, random=trivial.random_recall)
    if has_positive:
        yield figure("f1", always_positive=trivial.always_positive_f1)
        yield figure("specificity", bounded=True, random=1 - trivial.random_accuracy)
        yield figure("prevalence", bounded=True)
    else:
        yield figure("f1")
    yield figure("balanced_accuracy", random=trivial.random_accuracy)
    yield figure("mcc", random=0.0)
    if log.scored:
        yield LogFigure("roc_auc", ranking.roc_auc, None, {"random": 0.5})
        chance = {"random": snapshot.at_threshold(0).precision}
        yield LogFigure("average_precision", ranking.average_precision, None, chance)
    if options.costs is not None:
        yield figure(
            "cost",
            always_positive=trivial.always_positive_cost,
            always_negative=trivial.always_negative_cost,
        )


def _rank_slices(playback: Playback, figure: str) -> list[SliceResult]:
    monitor = playback.monitor
    current = monitor.slices(playback.window)
    slices = [
        SliceResult(
            playback.slice_named(dict(zip(monitor.settings.by, codes, strict=True))),
            snapshot,
            snapshot.interval(figure),
            current[codes],
        )
        for codes, snapshot in monitor.slices().items()
    ]
    return sorted(slices, key=lambda each: rank(each.snapshot, figure))

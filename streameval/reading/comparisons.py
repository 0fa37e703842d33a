"""Reads a shadow against the live model, or one part of the traffic against another."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streameval import codes
from streameval.counts.shadows import MAX_GROUPS
from streameval.counts.windows import ALL_TIME, Window
from streameval.durations import format_instant
from streameval.feedback import blocked
from streameval.feedback.arrays import Cohorts, Floats, share
from streameval.feedback.tables import FeedbackSettings, FeedbackTables
from streameval.feedback.warnings import STANDARD_ERRORS, WARNINGS
from streameval.inputs.scalars import slice_text
from streameval.metrics.comparison import Cell, Comparison, Stratum, confusion_of, outcome_of
from streameval.metrics.confusion import OUTCOMES, Confusion
from streameval.metrics.notes import Note
from streameval.metrics.snapshot import Snapshot
from streameval.reading.notes import unread_note
from streameval.reading.reader import Reader
from streameval.values import shown

if TYPE_CHECKING:
    from streameval.feedback.snapshot import ProjectedSnapshot

LIVE = "live"
SIDES = (False, True)
EVEN_RATES = 1.1  # rates of labelling within this ratio count as one

UNEVEN = Note(
    "uneven_labels",
    "There is no verdict, as labels favour some of these predictions, and so one of the models. "
    "Set feedback='sampled' if only some predictions are reviewed, or feedback='reported' if a "
    "label comes only when something happens.",
)
NEVER_CONFIRMED = Note(
    "no_hits",
    "There is no verdict, as nothing that the live model flags has been labelled positive. If "
    "flagging prevents the label, as a blocked payment never charges back, then review some.",
)
SET_ASIDE = Note(
    "set_aside",
    "There is no verdict, as some flagged predictions have no id, and so the reports are no fair "
    "sample of what each model flags. Run the candidate as a canary.",
)
SLIDING = Note(
    "sliding_window",
    "This window slides, so each interval holds for one look, and not for all of them together.",
)
NO_SPREAD = Note(
    "amounts_spread",
    "The cost has no interval, as it depends on amounts, and slices do not keep their spread.",
)
MANY_CLASSES = Note("classes", "A shadow needs two classes, and there are now more.")
MANY_SLICES = Note(
    "many_slices",
    f"Past the first {MAX_GROUPS} slices, this comparison assumes one rate of review for all.",
)


class Finding(NamedTuple):
    """Strata, and the reasons why they cannot decide. Without figures, there are none."""

    strata: Sequence[Stratum]
    doubts: Sequence[Note] = ()


def of_shadow(reader: Reader) -> Comparison | None:
    """The comparison of the reader's shadow, if it has one."""
    name, positive = reader.profile.shadow, reader.task.positive
    if name is None or positive is None:
        return None
    with reader.backend.lock:
        counts = reader.state.shadows.named(name)
        # By moment, by negative label, positive label or any, by live model, and by shadow.
        sums = np.reshape([0.0] * 36 if counts is None else np.array(counts.sums), (3, 3, 2, 2))
        *sides, pooled = [None] * 3 if counts is None else counts.tables
        is_crowded = counts is not None and len(counts.groups) >= MAX_GROUPS
    predictions, feedback, notes = sums[0, 2], reader.profile.feedback, []
    if unread := reader.backend.unread_reason():
        found = Finding((), [unread_note(unread)])
    elif len(reader.task.classes) > 2:
        found = Finding((), [MANY_CLASSES])
    elif not predictions.any():
        found = Finding((), [Note("no_shadow", f"No prediction has come with shadow {name!r}.")])
    elif feedback is None:
        found = _counted(sums)
    elif feedback.kind == "sampled":
        found = _reviewed(reader, [_projected(reader, feedback, each) for each in sides], sums)
        notes = [MANY_SLICES] if is_crowded else []
    else:
        found = _reported(reader, _projected(reader, feedback, pooled), sums)
    if found.strata and feedback is not None:
        notes += _later_start(sides[0] if feedback.kind == "sampled" else pooled)
    doubts = found.doubts
    if not doubts and reader.profile.join.default_label != codes.NONE and _has_no_hit(sums):
        doubts = [NEVER_CONFIRMED]
    costs = reader.task.costs_for(positive)
    baseline, candidate = (
        confusion_of(found.strata, side, costs) if found.strata else Confusion(costs=costs)
        for side in ("baseline", "candidate")
    )
    return Comparison(
        candidate_name=name,
        baseline_name=LIVE,
        candidate=candidate,
        baseline=baseline,
        disagreement=float(share(np.fliplr(predictions).trace(), predictions.sum(), math.nan)),
        notes=(*doubts, *notes, *reader.join_notes()),
        _strata=() if doubts else tuple(found.strata),
        _silence=_silence(reader),
    )


def _later_start(tables: FeedbackTables | None) -> list[Note]:
    if tables is None or tables.switched_at is None:
        return []
    start = format_instant(tables.switched_at)
    text = f"These figures leave out all before {start}, when this kind of feedback began."
    return [Note("before_feedback", text)]


def _projected(
    reader: Reader, feedback: FeedbackSettings, tables: FeedbackTables | None
) -> "ProjectedSnapshot":
    """All time in a comparison's tables. Under "sampled", its notes have their own warnings."""
    from streameval.reading.projected_window import ProjectedWindow  # few monitors need all this
    from streameval.reading.reports import moment_of

    moment = moment_of(reader.state, feedback)
    moment.read(tables or FeedbackTables(2, moment.positive, reader.state.clock, None))
    found = moment.warnings(reader.task) if feedback.kind == "sampled" else reader.warnings()
    doubts = _doubts(found)
    if feedback.kind == "reported" and reader.by:
        doubts = [SET_ASIDE] * _has_blocked(moment.cohorts(None, []), feedback) + doubts
    projected = ProjectedWindow(reader.task, ALL_TIME, moment, moment.slice_ids, True)
    return projected.snapshot(0, tuple(doubts))


def _has_blocked(cohorts: Cohorts, feedback: FeedbackSettings) -> bool:
    """Whether flagged predictions come without ids. Only their slice says what they are like."""
    flagged = 1 - feedback.default_label
    aside = blocked.without_ids(cohorts)[flagged, 0]
    return bool(aside > blocked.LEAST_ASIDE * cohorts.predictions[flagged, 0].sum())


def _has_no_hit(sums: Floats) -> bool:
    """Whether the live model has flagged some and missed some, but has not one hit."""
    misses, hits = sums[0, 1].sum(axis=-1)
    return bool(misses and sums[0, 2, 1].any() and not hits)


def _counted(sums: Floats) -> Finding:
    is_uneven = _is_uneven(sums[0, :2].sum(axis=0).ravel(), sums[0, 2].ravel())
    return Finding(
        _strata(sums[0, :2], np.ones((2, 2, 2)), sums[1, :2], sums), [UNEVEN] * is_uneven
    )


def _reviewed(reader: Reader, sides: "list[ProjectedSnapshot]", sums: Floats) -> Finding:
    """Project each pair of predictions apart, as each may have its own rate of review."""
    if any(each.unknown for each in sides):
        return Finding((), [_unlabelled(sums)])
    cells = np.stack([_cells(reader, each) for each in sides], axis=-1)
    doubts = [note for each in sides for note in each._notes if note.kind in WARNINGS]
    return Finding(_strata(cells[0], cells[1], cells[2], sums), doubts[:1])


def _unlabelled(sums: Floats) -> Note:
    pairs = (
        *("both models pass", "only the shadow flags"),
        *("only the live model flags", "both models flag"),
    )
    labels, predictions = sums[0, :2].sum(axis=0).ravel(), sums[0, 2].ravel()
    pair = int(share(labels, predictions, math.inf).argmin())
    return Note(
        "no_labels",
        f"There is no verdict, as none of the predictions that {pairs[pair]} has a label yet. "
        "Review some of those.",
    )


def _reported(reader: Reader, whole: "ProjectedSnapshot", sums: Floats) -> Finding:
    """Share out the live model's projected reports as they came, since delays follow it alone."""
    if whole.unknown:
        return Finding((), whole.notes[:1])
    outcomes, weights, amounts = _cells(reader, whole)[..., None]
    silent = int(bool(_silence(reader)))

    def shared_out(projected: Floats, seen: Floats) -> Floats:
        traffic = share(seen[2], seen[2].sum(axis=-1, keepdims=True))
        reports = seen[1 - silent]
        totals = projected.sum(axis=0) * traffic
        part = projected[1 - silent] * share(reports, reports.sum(axis=-1, keepdims=True), traffic)
        part = np.minimum(part, totals)
        return np.array([part, totals - part] if silent else [totals - part, part])

    outcomes, amounts = shared_out(outcomes, sums[0]), shared_out(amounts, sums[1])
    return Finding(_strata(outcomes, weights.repeat(2, axis=-1), amounts, sums), whole._notes)


def _strata(outcomes: Floats, weights: Floats, amounts: Floats, sums: Floats) -> list[Stratum]:
    """The strata of arrays that are by truth, live model and shadow."""
    labels, squares = sums[0, :2], sums[2, :2]
    # A few labels seldom show how large an amount can be, so a cell goes by its truth's too.
    overall = share(sums[2, 2].sum(), sums[0, 2].sum())
    by_truth = share(squares.sum(axis=(1, 2)), labels.sum(axis=(1, 2)), overall)
    mean_squares = np.maximum(share(squares, labels), by_truth[:, None, None])
    cells = np.stack([outcomes, weights, amounts, mean_squares], axis=-1).tolist()
    return [
        Stratum(live, shadow, (Cell(*cells[0][live][shadow]), Cell(*cells[1][live][shadow])))
        for live in SIDES
        for shadow in SIDES
    ]


def _confusion(reader: Reader, snapshot: Snapshot) -> Confusion:
    return snapshot.for_class(reader.task.classes[reader.task.positive or 0])


def _cells(reader: Reader, snapshot: Snapshot) -> Floats:
    """Outcomes, weights and amounts, each by whether the truth and the prediction are positive."""
    confusion = _confusion(reader, snapshot)
    outcomes = [getattr(confusion._exact, name) for name in OUTCOMES]
    weights = confusion._projection.weights if confusion._projection else (1.0,) * 4
    order = [[OUTCOMES.index(outcome_of(truth, said)) for said in SIDES] for truth in SIDES]
    return np.array([outcomes, weights, confusion._amounts], np.float64)[:, order]


def of_slices(reader: Reader, candidate: object, baseline: object, window: Window) -> Comparison:
    """Compare two parts of the traffic, each the sum of the slices that have its values."""
    if reader.task.positive is None:
        raise ValueError("a comparison needs a positive class; name one with positive=")
    wanted = [_texts(reader, each) for each in (baseline, candidate)]
    if all(wanted[1].get(name, text) == text for name, text in wanted[0].items()):
        raise ValueError(
            f"{shown(candidate)} and {shown(baseline)} can hold the same prediction; give the two "
            "sides different values for one name"
        )
    names = [", ".join(f"{name}={text}" for name, text in each.items()) for each in wanted]
    slices = reader.slice_values()
    groups = [
        [
            key
            for key, values in slices.items()
            if each.items() <= dict(zip(reader.by, values, strict=True)).items()
        ]
        for each in wanted
    ]
    costs = reader.task.costs_for(reader.task.positive)
    sides, strata, notes = [Confusion(costs=costs)] * 2, list[Stratum](), list[Note]()
    doubts = _doubts(reader.warnings()) if reader.profile.feedback else []
    for side, scope in enumerate(reader.sums(groups, [window])):
        if scope is None:
            doubts.append(Note("no_slice", f"No prediction has {names[side]}."))
            continue
        (snapshot,) = scope.snapshots
        sides[side] = _confusion(reader, snapshot)
        strata += _own_strata(_cells(reader, snapshot), is_candidate=side == 1)
        notes += snapshot.notes
        labels, predictions = np.array(scope.outcomes.predicted), np.array(scope.predictions)
        if (reader.profile.feedback is None or window.size) and _is_uneven(labels, predictions):
            doubts.append(UNEVEN)
    notes += [SLIDING] * (window != ALL_TIME) + [NO_SPREAD] * bool(costs and costs.per_unit_amount)
    return Comparison(
        candidate_name=names[1],
        baseline_name=names[0],
        candidate=sides[1],
        baseline=sides[0],
        notes=tuple(dict.fromkeys([*doubts, *notes])),
        _strata=() if doubts else tuple(strata),
        _silence=_silence(reader),
    )


def _texts(reader: Reader, values: object) -> dict[str, str]:
    if not (isinstance(values, Mapping) and values and values.keys() <= set(reader.by)):
        raise ValueError(
            f"each side must map some of the slice names {reader.by} to values, as "
            f"{{'version': 'v2'}} does under by=['version']; got {shown(values)}"
        )
    return {name: slice_text(value) for name, value in values.items()}


def _own_strata(cells: Floats, *, is_candidate: bool) -> Iterator[Stratum]:
    for said in SIDES:
        rows = cells[..., int(said)].T.tolist()
        pair = Cell._make([*rows[0], math.nan]), Cell._make([*rows[1], math.nan])
        yield Stratum(None, said, pair) if is_candidate else Stratum(said, None, pair)


def _doubts(warnings: Mapping[str, str]) -> list[Note]:
    """The warnings about a projection that also leave a comparison without a verdict."""
    return [Note(*each) for each in warnings.items() if each[0] != "all_labelled"]


def _silence(reader: Reader) -> bool | None:
    feedback = reader.profile.feedback
    if feedback is None or feedback.kind != "reported":
        return None
    return feedback.default_label == reader.task.positive


def _is_uneven(labels: Floats, predictions: Floats) -> bool:
    """Whether any group is labelled at another rate than the rest, by more than chance."""
    sizes = np.array([predictions, predictions.sum() - predictions], np.float64)
    rates = share(np.array([labels, labels.sum() - labels], np.float64), sizes).clip(0, 1)
    # The arcsine of a rate's root has a variance of 1 / 4n, whatever the rate.
    gaps = np.ptp(np.arcsin(np.sqrt(rates)), axis=0)
    errors = np.sqrt(share(np.array(0.25), sizes, math.inf).sum(axis=0))
    is_large = rates.max(axis=0) > EVEN_RATES * rates.min(axis=0)
    return bool((is_large & (gaps > STANDARD_ERRORS * errors)).any())

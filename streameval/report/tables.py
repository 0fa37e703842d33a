"""The figures and the tables that a replay and a live monitor have in common."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from streameval.alarms.diagnosis import Cause
from streameval.metrics.comparison import Comparison
from streameval.metrics.confusion import Confusion
from streameval.metrics.costs import Costs
from streameval.metrics.printout import MAX_PRINTED_CLASSES, number
from streameval.metrics.snapshot import Snapshot
from streameval.report.parts import LEVELS, MAX_SENTENCE, Level, Shade, Table, shown
from streameval.values import printable

MAX_ROWS = 20  # before the fold
FEW_ROWS = 10
MAX_EXPLAINED = 5  # alarms that get their own diagnosis, confusions or ids
MAX_CONFUSIONS = 100
RECALL_TARGETS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

_TITLES = {"f1": "F1", "mcc": "MCC", "roc_auc": "ROC AUC"}
_OUTCOME_NAMES = {
    "tp": "true positive",
    "fp": "false positive",
    "fn": "false negative",
    "tn": "true negative",
}


class Mark(NamedTuple):
    """Why a slice or a class heads its table."""

    level: Level = "ok"
    text: str = ""


ALARM_OPEN = Mark("alarm", "alarm open")
ALARM_CLOSED = Mark("warning", "had an alarm")
CAUSE = Mark("warning", "cause of a fall")


class Group(NamedTuple):
    """A slice or a class, over the span of its table and over another to compare with."""

    values: Mapping[str, str]
    counts: Snapshot | Confusion
    other: Snapshot | Confusion
    mark: Mark = Mark()
    taken_for: str = ""
    """The class for which a class is most often mistaken."""
    address: str = ""


class IncidentRow(NamedTuple):
    """An incident, with its places in words."""

    subject: str
    began: str
    opened: str
    closed: str | None
    before: float
    after: float
    causes: Sequence[Cause]
    address: str = ""


def span(interval: tuple[float, float], digits: int = 4) -> str:
    return " to ".join(number(bound, digits) for bound in interval)


def figure_title(name: str, has_positive: bool) -> str:
    is_macro = not has_positive and name in ("precision", "recall", "f1")
    return "macro " * is_macro + _TITLES.get(name, name.replace("_", " "))


def key_figures(counts: Snapshot | Confusion, has_positive: bool, **more: float) -> dict[str, str]:
    """The figures that head a report. `counts` are those of a window, or of one class in it."""
    found = {}
    if counts.n:
        found[figure_title("recall", has_positive)] = number(counts.recall, 3)
        if has_positive and not math.isnan(counts.recall):
            found["95% interval"] = span(counts.interval("recall"), 2)
        found[figure_title("precision", has_positive)] = number(counts.precision, 3)
    if isinstance(counts, Confusion):
        return found | {"positives": f"{counts.tp + counts.fn:,}"}
    more = {"accuracy": counts.accuracy, **more, "recall_by_amount": counts.by_amount.recall}
    for name, value in (more | {"cost": counts.cost, "maturity": counts.maturity}).items():
        if not math.isnan(value):
            found[figure_title(name, has_positive)] = number(value, 3)
    sizes = {"outcomes": counts.n}
    if counts.observed is not counts:
        sizes = {"predictions": counts.n, "labels": counts.observed.n}
    return found | {name: f"{size:,}" for name, size in sizes.items() if size}


def matrix(snapshot: Snapshot, names: Sequence[str], of: str = "") -> Table | None:
    if len(names) > MAX_PRINTED_CLASSES or not snapshot.n:
        return None
    names, counts = list(map(printable, names)), snapshot.matrix.tolist()
    rows = [
        [f"truth {name}", *(f"{count:,}" for count in row)]
        for name, row in zip(names, counts, strict=True)
    ]
    shades = {
        (truth, 1 + predicted): Shade("right" if truth == predicted else "wrong", count / sum(row))
        for truth, row in enumerate(counts)
        for predicted, count in enumerate(row)
        if count
    }
    header = ["", *(f"predicted {name}" for name in names)]
    return Table(f"Confusion matrix{of and f' of {of}'}", header, rows, shades=shades)


def confusions(
    snapshot: Snapshot, names: Sequence[str], of: str = "", *, class_index: int | None = None
) -> Table | None:
    """The commonest errors or, for one class, its misses and then its false positives."""
    counts = snapshot.matrix
    wrong = np.argwhere(_errors(snapshot))
    cells = wrong[np.argsort(-counts[tuple(wrong.T)], kind="stable")].tolist()
    if class_index is not None:
        cells = [cell for side in (0, 1) for cell in cells if cell[side] == class_index]
    elif len(names) == 2:  # the matrix says it all
        return None
    rows = [
        [
            *(printable(names[t]), printable(names[p])),
            *(f"{counts[t, p]:,}", f"{counts[t, p] / counts[t].sum():.1%}"),
        ]
        for t, p in cells[:MAX_CONFUSIONS]
    ]
    header = ["truth", "predicted", "count", "share of that truth"]
    title = f"Commonest confusions{of and f' of {of}'}"
    return Table(title, header, rows, 2, fold=FEW_ROWS) if rows else None


def _errors(snapshot: Snapshot) -> np.ndarray:
    return np.where(np.eye(len(snapshot.classes), dtype=bool), 0, snapshot.matrix)


def classes_of(
    counts: Snapshot, other: Snapshot, names: Sequence[str], marks: Mapping[int, Mark]
) -> list[Group]:
    return [
        Group(
            {"class": names[index]},
            counts.for_class(counts.classes[index]),
            other.for_class(counts.classes[index]),
            marks.get(index, Mark()),
            names[errors.argmax()] if errors.any() else "",
        )
        for index, errors in enumerate(_errors(counts))
    ]


def is_covered(values: Mapping[str, str], causes: Sequence[Cause]) -> bool:
    """Whether a slice lies within one of these causes."""
    return any(cause.slice.items() <= values.items() for cause in causes)


def rank(counts: Snapshot | Confusion, figure: str) -> tuple[float, int]:
    """A sort key: the top of the interval, so that one miss in a tiny group does not lead."""
    is_undefined = math.isnan(getattr(counts, figure))
    return math.inf if is_undefined else counts.interval(figure)[1], -counts.n


def ranked(
    title: str,
    groups: Sequence[Group],
    figure: str,
    covered: str,
    other: str,
    limit: int | None = None,
) -> Table | None:
    """Slices or classes, the worst first. `figure` is "recall", or "accuracy" without a positive.

    `covered` says what the figures are of, and `other` heads the figure over the other span.
    """
    if not groups:
        return None
    worst = sorted(groups, key=lambda g: (LEVELS.index(g.mark.level), rank(g.counts, figure)))
    worst, names = worst[:limit], list(map(printable, groups[0].values))
    cells = [_cells(each, figure, other) for each in worst]
    header = [name for name in cells[0] if name == "95% interval" or any(c[name] for c in cells)]
    rows = [
        [*map(printable, group.values.values()), *(found[name] for name in header)]
        for group, found in zip(worst, cells, strict=True)
    ]
    shades = {
        (row, len(names)): Shade("bar", value)
        for row, each in enumerate(worst)
        if not math.isnan(value := getattr(each.counts, figure))
    }
    levels = {row: each.mark.level for row, each in enumerate(worst) if each.mark.text}
    caption = (
        f"Figures are of {covered}. {'After those that are marked, the' if levels else 'The'} "
        "worst come first, by the top of the interval."
    )
    if len(worst) < len(groups):
        caption += f" These are {len(worst):,} of {len(groups):,}, and a search finds the others."
    links = {row: each.address for row, each in enumerate(worst) if each.address}
    return Table(title, names + header, rows, len(names), caption, shades, MAX_ROWS, levels, links)


def _cells(group: Group, figure: str, other: str) -> dict[str, str]:
    counts, is_recall = group.counts, figure == "recall"
    value, is_slice = getattr(counts, figure), isinstance(counts, Snapshot)
    return {
        figure: number(value, 3),
        "positives": f"{counts.tp + counts.fn:,}" if is_recall else "",
        "95% interval": "" if math.isnan(value) else span(counts.interval(figure), 3),
        figure_title("precision", is_recall): number(counts.precision, 3),
        "outcomes": f"{counts.n:,}" if is_slice else "",
        "cost": number(counts.cost, 3) if is_slice and not math.isnan(counts.cost) else "",
        f"{other} {figure}": number(getattr(group.other, figure), 3),
        "most often taken for": shown(group.taken_for),
        "note": group.mark.text,
    }


def incidents(found: Sequence[IncidentRow]) -> Table | None:
    """The table of incidents: the open ones first, and otherwise in the order given."""
    found = sorted(found, key=lambda each: each.closed is not None)
    rows = [
        [
            *(each.subject, each.opened, each.closed or "still open", each.began),
            *("" if math.isnan(value) else number(value, 3) for value in (each.before, each.after)),
            shown(" ".join(map(str, each.causes[:1])), MAX_SENTENCE),
        ]
        for each in found
    ]
    header = ["alarm", "opened", "closed", "fall began", "before", "during", "main cause"]
    if not any(each.causes for each in found):
        header, rows = header[:-1], [row[:-1] for row in rows]
    table = Table(
        *("Incidents", header, rows, len(header)),
        fold=FEW_ROWS,
        levels={row: "alarm" for row, each in enumerate(found) if each.closed is None},
        links={row: each.address for row, each in enumerate(found) if each.address},
    )
    return table if rows else None


def goal(has_costs: bool) -> Literal["f1", "cost"]:
    return "cost" if has_costs else "f1"


def thresholds(snapshot: Snapshot, own: float, has_costs: bool) -> Table | None:
    """The best threshold, the monitor's, and the highest that reaches each of some recalls."""
    if math.isnan(best := snapshot.best_threshold()):
        return None
    _, recalls, edges = snapshot.pr_curve()
    chosen = {"best": best, "monitor's": own}
    for target in RECALL_TARGETS:
        if len(enough := edges[recalls >= target]):
            chosen[f"recall {target:g}"] = float(enough.max())
    names, rows = [goal(has_costs), "recall", "precision", "accuracy"], []
    for role, value in chosen.items():
        counts = snapshot.at_threshold(value)
        figures = [number(getattr(counts, name)) for name in names]
        rows.append([role, f"{value:.12g}", *figures, f"{counts.tp + counts.fp:,}"])
    caption = (
        f"The best has the {'lowest cost' if has_costs else 'highest F1'}, and each recall has the "
        f"highest threshold that reaches it, over the {counts.n:,} outcomes with a score."
    )
    header = ["", "threshold", *(figure_title(name, True) for name in names), "flagged"]
    return Table("Thresholds", header, rows, caption=caption)


def costs(
    given: Costs | Mapping[tuple[int, int], float] | None, names: Sequence[str]
) -> Table | None:
    if given is None:
        return None
    if isinstance(given, Costs):
        rows = []
        for outcome, name in _OUTCOME_NAMES.items():
            fixed, rate = getattr(given, outcome), given.per_unit_amount.get(outcome)
            rows.append([name, f"{fixed:,.12g}" + (f" + {rate:.12g} * amount" if rate else "")])
    else:
        rows = [
            [printable(f"truth {names[truth]}, predicted {names[predicted]}"), f"{cost:,.12g}"]
            for (truth, predicted), cost in given.items()
        ]
    caption = '"Cost" is the mean of these over the outcomes.'
    caption += "" if isinstance(given, Costs) else " Any other outcome costs 0."
    return Table("Costs", ["outcome", "cost"], rows, caption=caption, fold=FEW_ROWS)


def comparison(found: Comparison | None) -> Table | None:
    if found is None:
        return None
    header, *rows = ([shown(cell) for cell in row] for row in found.rows())
    caption = " ".join(shown(each, MAX_SENTENCE) for each in (found.summary, *found.notes))
    return Table("The shadow, since it began", header, rows, caption=caption)

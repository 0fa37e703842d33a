"""A plain model of a stored monitor, written from the manual. It keeps every prediction."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from streameval.durations import parse_duration

DEFAULTS = {"feedback": None, "label_timeout": "7d", "default_label": None, "relabel": False}
MISSING = "__missing__"


@dataclass
class Prediction:
    time: float
    truth: str
    predicted: str
    slice: dict
    deadline: float
    default: str | None
    is_projected: bool
    is_correctable: bool
    labels: list = field(default_factory=list)
    outcome: tuple | None = None
    """The label that counts, and its time."""
    is_counted_by_feedback: bool = False

    @property
    def is_held_back(self):
        return self.default is not None and not self.is_projected


class Model:
    def __init__(self, arguments):
        self.service = arguments
        self.predictions = {}
        self.classes, self.by = [], []
        self.has_had_feedback = bool(arguments.get("feedback"))

    @property
    def definition(self):
        return DEFAULTS | {key: self.service[key] for key in DEFAULTS.keys() & self.service.keys()}

    def take_over(self, arguments):
        self.service = arguments
        self.has_had_feedback |= bool(arguments.get("feedback"))

    def grow(self, classes, by):
        self.classes += [each for each in classes if each not in self.classes]
        self.by += [each for each in by if each not in self.by]

    def predict(self, key, now, truth, predicted, slice_, own):
        definition, own = self.definition, DEFAULTS | own
        timeout = (definition if definition["feedback"] else own)["label_timeout"]
        default = (definition if definition["feedback"] or own["feedback"] else own)[
            "default_label"
        ]
        self.predictions[key] = Prediction(
            *(now, truth, predicted, slice_, now + parse_duration(timeout), default),
            is_projected=bool(definition["feedback"]),
            is_correctable=definition["relabel"],
            is_counted_by_feedback=self.has_had_feedback,
        )
        return self.predictions[key]

    def update(self, key, now, truth, predicted, slice_):
        made = self.predict(key, now, truth, predicted, slice_, {})
        made.labels, made.outcome, made.deadline = [truth], (truth, now), now

    def label(self, key, now, label):
        made, relabel = self.predictions[key], self.definition["relabel"]
        if now >= made.deadline:
            return
        if not made.labels:
            made.is_correctable |= relabel
        elif label in made.labels or not (made.is_correctable or (relabel and made.is_held_back)):
            return
        else:
            made.is_correctable = True
        made.labels.append(label)
        made.outcome = label, made.deadline if made.is_held_back else now

    def _within(self, values):
        found = self.predictions.values()
        for name, value in values.items():
            found = [each for each in found if each.slice.get(name, MISSING) == value]
        return found

    def outcomes(self, now, span, values):
        """The cells of a window without `feedback`, by truth and predicted class."""
        cells = Counter()
        for each in self._within(values):
            label, time = each.outcome or (each.default, each.deadline)
            if label is not None and now - span < time <= now:
                cells[label, each.predicted] += 1
        return cells

    def history(self, now):
        """The cells of each day on which predictions were made, by their labels so far."""
        days = {}
        for each in self.predictions.values():
            label, time = each.outcome or (each.default, each.deadline)
            cells = days.setdefault(datetime.fromtimestamp(each.time, UTC).date(), Counter())
            if label is not None and time <= now:
                cells[label, each.predicted] += 1
        return days

    def made(self, now, span, values):
        """The predictions of a window under `feedback`."""
        recent = [each for each in self._within(values) if each.time > now - span]
        return [each for each in recent if each.is_counted_by_feedback]

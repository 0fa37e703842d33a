"""What `Monitor.diagnose` and `Monitor.incidents` say of a fall."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from math import isnan
from typing import Any, Literal

from streameval.durations import format_instant
from streameval.values import plain, printable

MAX_CAUSES_PRINTED = 3
MIN_POSITIVES_BEFORE = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    """A part of the traffic that accounts for extra misses. It prints as one sentence."""

    slice: dict[str, str]
    """Its values for one or more of the `by` names."""
    excess_misses: float
    """Its misses during the fall, less those that the earlier traffic would have had."""
    kind: Literal["worse", "mix"]
    """`"worse"` if recall fell within it; `"mix"` if it was always hard and its share grew."""
    before: float
    """Its own recall before the fall; NaN if it had no positives then."""
    after: float
    share_before: float
    """Its share of the positives before the fall; NaN if the alarm is a slice's."""
    share_after: float

    @property
    def name(self) -> str:
        """Such as `"region=eu, device=ios"`."""
        return _name(self.slice)

    def __str__(self) -> str:
        extra = f"about {_counted(self.excess_misses, 'extra miss', 'extra misses')}"
        if self.kind == "mix":
            return (
                f"{self.name} was always hard (recall {self.before:.2f}), and grew from "
                f"{self.share_before:.0%} to {self.share_after:.0%} of the positives: {extra}."
            )
        if isnan(self.before):
            return (
                f"{self.name} was not seen before, and has a recall of {self.after:.2f}: {extra}."
            )
        return f"{self.name} got worse, from {self.before:.2f} to {self.after:.2f}: {extra}."


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    """A fall in recall that opened the alarm. It prints as a few plain sentences."""

    open: bool
    since: float
    """The estimated start in epoch seconds; NaN if 0.1.0 saw the alarm open."""
    before: float
    """The recall before the fall, or the alarm's reference if `positives_before` is under 30."""
    after: float
    """The recall during the fall; NaN if no positive has been counted in it."""
    causes: list[Cause]
    """Largest first. A fall across the board has none."""
    class_: Hashable
    slice: dict[str, str]
    """The slice whose alarm opened; empty for the alarm over all traffic."""
    positives_before: int
    positives: int
    """The actual positives behind `after`."""
    slices_compared: int
    """How many slices had positives during the fall."""
    is_projected: bool = False
    """Under `feedback`, where the positives are those with labels, and the misses are of all."""

    def __str__(self) -> str:
        return " ".join(self.sentences())

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON. What is unknown is None."""
        return dict(plain(self))

    def sentences(self, *, with_state: bool = True, start: str | None = None) -> list[str]:
        """`start` says in other words when the fall began, such as "after 500 rows"."""
        sentences = [self._fall(start)]
        sentences += [f"The alarm {'is open' if self.open else 'has closed'}."] * with_state
        sentences += map(str, self.causes[:MAX_CAUSES_PRINTED])
        if (others := len(self.causes) - MAX_CAUSES_PRINTED) > 0:
            sentences.append(
                f"{_counted(others, 'smaller cause is', 'smaller causes are')} left out."
            )
        if not self.causes and self.slices_compared > 1:
            sentences.append("No slice stands out from the rest.")
        return sentences

    def _fall(self, start: str | None) -> str:
        subject = f"Recall of class {self.class_!r}"
        if self.slice:
            subject += f" in {_name(self.slice)}"
        before = f"{self.before:.3f}"
        if self.positives_before < MIN_POSITIVES_BEFORE:
            before = f"the expected {before}"
        start = start or (
            "at an unknown time" if isnan(self.since) else f"at about {format_instant(self.since)}"
        )
        if isnan(self.after):
            return f"{subject} fell from {before}, starting {start}."
        noun = "labelled positive" if self.is_projected else "positive"
        positives = _counted(self.positives, noun, f"{noun}s")
        return (
            f"{subject} fell from {before} to {self.after:.3f} over {positives}, starting {start}."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """One opening of an alarm. Times are epoch seconds, and NaN if they are not known."""

    figure: str
    """`"recall"`, `"precision"` or `"positive_rate"`."""
    class_: Hashable
    slice: dict[str, str]
    """Empty for the alarm over all traffic."""
    since: float
    """The estimated start of the fall."""
    opened: float
    closed: float | None
    """None while it is open."""
    before: float
    after: float
    """The figure during the fall."""
    diagnosis: Diagnosis | None
    """Only an incident of recall has one."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON. What is unknown is None."""
        return dict(plain(self))

    def sentences(self) -> list[str]:
        """The fall, and then its causes if they are known."""
        if self.diagnosis is not None:
            return self.diagnosis.sentences(with_state=False)
        where = f" in {_name(self.slice)}" * bool(self.slice)
        size = "" if isnan(self.after) else f" to {self.after:.3f}"
        start = "" if isnan(self.since) else f", starting at about {format_instant(self.since)}"
        subject = f"{self.figure.replace('_', ' ').capitalize()} of class {self.class_!r}{where}"
        return [f"{subject} fell from {self.before:.3f}{size}{start}."]


def _name(values: Mapping[str, str]) -> str:
    return printable(", ".join(f"{name}={value}" for name, value in values.items()))


def _counted(count: float, one: str, many: str) -> str:
    return f"{count:,.0f} {one if round(count) == 1 else many}"

"""The setting that has a monitor choose which predictions are reviewed."""

from collections.abc import Container, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Real
from typing import Any

from streameval.errors import InvalidEvent
from streameval.inputs.scalars import slice_text
from streameval.pickles import may_gain_fields
from streameval.values import shown

MIN_SHARE = 1e-6


@may_gain_fields
@dataclass(frozen=True, slots=True, repr=False)
class Review:
    """The shares of the predictions that `should_review` draws, each from a millionth to 1.

    Args:
        share: Of those that are not positive. With scores, likelier misses are drawn more often.
        flagged: Of the positive ones.
        by: Of those with a slice value, in place of the two above. If several apply, the highest.
        disagreements: Of those on which the shadow differs, in place of all three.

    >>> Review(0.01, by={"judge": {"harmful": 0.2}})
    Review(0.01, by={'judge': {'harmful': 0.2}})
    """

    share: float
    _: KW_ONLY
    flagged: float = 1.0
    by: Mapping[str, Mapping[Any, float]] | None = field(default=None, hash=False)
    disagreements: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "share", _share(self.share, "share"))
        object.__setattr__(self, "flagged", _share(self.flagged, "flagged"))
        object.__setattr__(self, "by", _shares_by_value(self.by))
        if self.disagreements is not None:
            object.__setattr__(self, "disagreements", _share(self.disagreements, "disagreements"))

    def as_arguments(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        values = {each: getattr(self, each.name) for each in fields(self)}
        return {each.name: value for each, value in values.items() if value != each.default}

    def within(self, names: Container[str], has_shadow: bool) -> "Review":
        """Without the shares of slice names that have been dropped, or of a shadow that ended."""
        by = {name: each for name, each in (self.by or {}).items() if name in names}
        return replace(self, by=by, disagreements=self.disagreements if has_shadow else None)

    def __repr__(self) -> str:
        named = [f"{name}={value!r}" for name, value in self.as_arguments().items()]
        return f"Review({', '.join([repr(self.share), *named[1:]])})"


def checked_review(
    review: object, feedback: str | None, has_positive: bool, names: Container[str]
) -> Review | None:
    """A monitor's `review` argument, checked against its others."""
    if review is None:
        return None
    if not isinstance(review, Review):
        review = Review(_share(review, "review, unless it is a Review(...),"))
    if feedback == "reported":
        raise ValueError(
            "review implies feedback='sampled', where a prediction without a label was not "
            "reviewed, so it cannot go with feedback='reported'"
        )
    if not has_positive:
        raise ValueError("review needs a positive class; name one with positive=")
    if unknown := [name for name in review.by or () if name not in names]:
        raise ValueError(f"review has shares by {shown(unknown[0])}; add that name to by=")
    return review


def _share(value: object, name: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not MIN_SHARE <= float(value) <= 1:
        raise ValueError(
            f"{name} must be a number from {MIN_SHARE:f} to 1, as every prediction needs some "
            f"chance of review; got {shown(value)}"
        )
    return float(value)


def _shares_by_value(by: object) -> dict[str, dict[str, float]] | None:
    if by is None:
        return None
    if not isinstance(by, Mapping) or not all(isinstance(each, Mapping) for each in by.values()):
        raise ValueError(
            "by must map slice names to a share for some of their values, as "
            f"{{'judge': {{'harmful': 0.2}}}} does; got {shown(by)}"
        )
    try:
        return {
            name: {
                slice_text(value): _share(share, f"the share of {name}={shown(value)}")
                for value, share in shares.items()
            }
            for name, shares in by.items()
        } or None
    except InvalidEvent as error:
        raise ValueError(str(error)) from None

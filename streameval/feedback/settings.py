"""How labels come."""

from typing import Literal, NamedTuple

Kind = Literal["sampled", "reported"]


class FeedbackSettings(NamedTuple):
    """`default_label` is a class's position under "reported", and otherwise NONE."""

    kind: Kind
    timeout: float
    default_label: int

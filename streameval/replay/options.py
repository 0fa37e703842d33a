"""Everything that the user can say about a replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from streameval.metrics.costs import Costs


class Role(StrEnum):
    """What a column can be for."""

    ID = "id"
    TRUTH = "y_true"
    PREDICTION = "y_pred"
    SCORE = "score"
    TIME = "time"
    AMOUNT = "amount"
    SHADOW = "shadow"
    LABEL_TIME = "label_time"

    @property
    def flag(self) -> str:
        return "--" + self.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    """The command's options. docs/replay.md describes each."""

    predictions: Sequence[str] = ()
    labels: Sequence[str] = ()

    encoding: str | None = None
    columns: Mapping[Role, str] = field(default_factory=dict)
    is_confidence: bool = False  # whether the score is the predicted class's
    label: str | None = None
    label_id: str | None = None
    ignore: Sequence[str] = ()
    classes: Sequence[str] = ()
    positive: str | None = None
    default_label: str | None = None
    day_first: bool | None = None
    time_format: str | None = None
    skip_bad_rows: bool = False
    drop_duplicates: bool = False

    window: int | str | None = None
    by: Sequence[str] = ()
    costs: Costs | None = None
    threshold: float = 0.5
    reference: float | None = None
    tolerance: float | None = None
    feedback: Literal["sampled", "reported"] | None = None
    label_timeout: str = "7d"
    relabel: bool = False

    store: str = ""
    model: str = ""

    @property
    def named_columns(self) -> list[str]:
        return [*self.columns.values(), *self.by, self.label_id or ""]

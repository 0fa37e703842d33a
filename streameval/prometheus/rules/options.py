"""The checked settings of one rule file. `alert_rules` says what each means."""

from collections.abc import Mapping
from dataclasses import dataclass

# A held condition reads its own last result, which a server forgets after five minutes.
MAX_INTERVAL = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleSettings:
    model: str | None
    job: str | None
    min_recall: float | None
    window: str | None
    confidence: float
    max_abstention_rate: float
    min_match_rate: float
    label_silence: int  # seconds
    feedback_silence: int  # the same, for a monitor with feedback
    wait: int  # seconds
    period: str  # as Prometheus writes it
    max_gap: int  # seconds
    forget_after: int  # seconds
    interval: int  # seconds
    group_by: tuple[str, ...]
    replica_labels: tuple[str, ...]
    labels: Mapping[str, str]
    runbook_url: str | None

    def __post_init__(self) -> None:
        if self.window is not None and self.min_recall is None:
            raise ValueError("window says where the recall floor applies, so it needs min_recall")
        if self.forget_after <= self.max_gap:
            raise ValueError("forget_after must be longer than max_gap")
        if self.interval > MAX_INTERVAL:
            raise ValueError("interval must be at most 2m, or an alert could resolve in a gap")
        for label in self.group_by:
            if label in self.replica_labels or label in self.labels:
                raise ValueError(f"{label!r} is in group_by, so not in replica_labels or labels")

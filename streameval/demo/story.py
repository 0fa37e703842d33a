"""What the demo says, in either view."""

import textwrap
from collections.abc import Sequence

from streameval import Monitor
from streameval.demo.playback import Step
from streameval.demo.service import LABEL_DELAYS, WINDOW
from streameval.demo.shuttle import CREDIT, FAULT_AT, STUCK_SENSOR

INTRODUCTION = (
    "A logistic regression looks for anomalies in a space shuttle's sensor data. "
    f"Each label comes {LABEL_DELAYS[0]:,} to {LABEL_DELAYS[1]:,} readings after its prediction."
)
FAULT = f"Injected fault: the demo makes sensor {STUCK_SENSOR} stick at reading {FAULT_AT:,}."


def alarm_news(opened_at: int) -> str:
    return f"The recall alarm opened at reading {opened_at:,}."


def summary(steps: Sequence[Step], width: int) -> list[str]:
    """The last window before the fault, beside the last of all."""
    before = [step for step in steps if not step.stuck][-1].recent
    after, opened_at = steps[-1].recent, steps[-1].alarm_opened_at
    table = [f"{'Summary':<10}{'before':>8}{'after':>8}"]
    for figure in ("accuracy", "precision", "recall"):
        table.append(f"{figure:<10}{getattr(before, figure):8.3f}{getattr(after, figure):8.3f}")
    lesson = (
        f"In the last {WINDOW:,} outcomes the model missed {after.fn} of {after.tp + after.fn} "
        f"anomalies, against {before.fn} of {before.tp + before.fn} before the injected fault. "
        f"Accuracy hides that, as only {after.prevalence:.0%} of readings are anomalies. "
    )
    if opened_at is None:
        lesson += "The recall alarm did not open."
    else:
        lesson += (
            f"The recall alarm opened {opened_at - FAULT_AT:,} readings after the fault, "
            "label delay included, with no threshold to set."
        )
    return [*table, "", *textwrap.wrap(lesson, width), *textwrap.wrap(CREDIT, width)]


def diagnosis(monitor: Monitor, width: int) -> list[str]:
    if (found := monitor.diagnose()) is None:
        return []
    missed = ", ".join(monitor.examples("fn"))
    return ["Diagnosis", *textwrap.wrap(f"{found} The latest misses are readings {missed}.", width)]

"""The demo as a chart that redraws itself in a terminal."""

import math
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from streameval.demo import story
from streameval.demo.playback import STEP, Step
from streameval.demo.service import WINDOW
from streameval.demo.shuttle import FAULT_AT, SERVED

# On the alternate screen, with no cursor, a resize leaves no debris.
ENTER, LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
HOME, CLEAR_LINE, CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"
BOLD, RED, GREEN, YELLOW, BLUE = "1", "31", "32", "33", "34"

BARS = " ▁▂▃▄▅▆▇█"
FLOOR = 0.5  # of both charts, so that they can be compared
AXIS_WIDTH = len("1.0 │")
MAX_CHART_HEIGHT = 5
MAX_WIDTH = 100


def is_supported() -> bool:
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    return sys.stdout.isatty() and is_unicode and os.environ.get("TERM", "dumb") != "dumb"


def show(playback: Iterable[Step], url: str) -> list[Step]:
    steps: list[Step] = []
    try:
        print(ENTER, end="")
        for step in playback:
            steps.append(step)
            lines = frame(steps, url, *shutil.get_terminal_size())
            print(HOME + f"{CLEAR_LINE}\n".join(lines) + CLEAR_BELOW, end="", flush=True)
    finally:
        print(LEAVE, end="", flush=True)
    # The alternate screen is gone, so leave the picture beside the summary.
    print("", *_charts(steps, _usable(shutil.get_terminal_size().columns), 3), sep="\n")
    return steps


def frame(steps: Sequence[Step], url: str, columns: int, rows: int) -> list[str]:
    """One screenful. In a small terminal the charts shrink, and then the introduction goes."""
    width = _usable(columns)
    status = _status(steps[-1], width)
    heading = [*textwrap.wrap(story.INTRODUCTION, width), *textwrap.wrap(url, width), ""]
    for top in (heading, []):
        for height in range(MAX_CHART_HEIGHT, 2 if top else 0, -1):
            lines = [*top, *_charts(steps, width, height), *status]
            if len(lines) <= rows:
                return lines
    return lines[:rows]


def _usable(columns: int) -> int:
    """The width to draw in. Terminals differ on the last column, so it stays empty."""
    return max(1, min(columns - 1, MAX_WIDTH))


def _charts(steps: Sequence[Step], width: int, height: int) -> list[str]:
    bar_count = max(1, width - AXIS_WIDTH)
    positions = [(bar + 1) * (SERVED // STEP) // bar_count - 1 for bar in range(bar_count)]
    drawn = [steps[position] for position in positions if position < len(steps)]
    lines = []
    for figure in ("accuracy", "recall"):
        value = getattr(steps[-1].recent, figure)
        title = f"{figure} {'undefined' if math.isnan(value) else f'{value:.3f}'}"
        scope = f"  last {WINDOW:,} outcomes"
        lines.append(_styled(title[:width], BOLD) + (scope if len(title + scope) <= width else ""))
        if width > AXIS_WIDTH:
            lines += _chart(drawn, figure, height)
    marker = "▲ fault injected" if steps[-1].stuck else ""
    indent = " " * (AXIS_WIDTH + bar_count * FAULT_AT // SERVED)
    if len(indent + marker) > width:
        marker = marker.removesuffix(" injected")
    return [*lines, _styled((indent + marker)[:width], YELLOW)]


def _chart(steps: Sequence[Step], figure: str, height: int) -> list[str]:
    """A bar for each step. Those of recall are red while the alarm is open."""
    lines = []
    for row in reversed(range(height)):
        bars = "".join(
            _styled(
                _bar(getattr(step.recent, figure), row, height),
                RED if figure == "recall" and step.recent.alarm_open else BLUE,
            )
            for step in steps
        )
        tick = {0: f"{FLOOR:.1f}", height - 1: "1.0"}.get(row, "")
        lines.append(f"{tick:>3} │{bars}")
    return lines


def _bar(value: float, row: int, height: int) -> str:
    if math.isnan(value):
        return " "
    filled = (value - FLOOR) / (1 - FLOOR) * height - row
    return BARS[round(min(max(filled, 0), 1) * (len(BARS) - 1))]


def _status(step: Step, width: int) -> list[str]:
    """The lines under the charts, with room for their longest forms so that nothing jumps."""
    progress = f"served {step.served:6,} of {SERVED:,}, labelled {step.labelled:6,}"
    sensors = (story.FAULT, YELLOW) if step.stuck else ("All sensors work.", GREEN)
    alarm = ("The recall alarm is closed.", GREEN)
    if step.recent.alarm_open and step.alarm_opened_at is not None:
        alarm = (story.alarm_news(step.alarm_opened_at), f"{BOLD};{RED}")
    lines = []
    for (text, style), longest in [(alarm, story.alarm_news(SERVED)), (sensors, story.FAULT)]:
        wrapped = [_styled(line, style) for line in textwrap.wrap(text, width)]
        lines += wrapped + [""] * (len(textwrap.wrap(longest, width)) - len(wrapped))
    return lines + textwrap.wrap(progress, width)


def _styled(text: str, style: str) -> str:
    return text if os.environ.get("NO_COLOR") else f"\x1b[{style}m{text}\x1b[0m"

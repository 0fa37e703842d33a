"""The monitor that the flags describe, or the stored one that overrules them."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import streameval as se
from streameval.backends.lookup import UnknownMonitor
from streameval.durations import UNITS, parse_duration
from streameval.monitor import reopener_of
from streameval.replay.cells.classes import Classes
from streameval.replay.cells.ids import SliceSpelling
from streameval.replay.errors import ReplayError, explaining_refusals
from streameval.replay.options import ReplayOptions, Role
from streameval.stores.store import NoFile

DEFAULT_WINDOW = 5_000

_INTEGER = re.compile(r"-?[0-9]+")


def monitor_settings(
    found: Classes, options: ReplayOptions, classes: Sequence[Hashable], window: int | str
) -> dict[str, Any]:
    """The arguments of a `Monitor` that the flags give. `classes` stand for those `found`."""
    positive, default = found.positive, found.default_label
    return {
        "classes": classes,
        "positive": None if positive is None else classes[positive],
        "default_label": None if default is None else classes[default],
        "windows": [window],
        "costs": options.costs,
        "threshold": options.threshold,
        "alarm": se.RecallDrop(options.reference, tolerance=options.tolerance),
        "feedback": options.feedback,
        "label_timeout": options.label_timeout,
        "shadow": options.columns.get(Role.SHADOW),
        "registry": None,
    }


def default_span(options: ReplayOptions, log_seconds: float) -> str:
    """A tenth of the log, or long enough for half of the time in which labels are reported."""
    reported = options.feedback == "reported"
    seconds = parse_duration(options.label_timeout) / 2 if reported else log_seconds / 10
    unit = next((unit for unit in "dh" if seconds >= UNITS[unit]), "m")
    return f"{max(1, round(seconds / UNITS[unit]))}{unit}"


def make_stored(found: Classes, options: ReplayOptions, window: int | str) -> se.Monitor:
    """A new monitor in the store. Classes that are all whole numbers become integers."""
    names = found.names
    classes = list(map(int, names)) if all(map(_INTEGER.fullmatch, names)) else names
    arguments = monitor_settings(found, options, classes, window)
    return se.Monitor(
        options.model, store=options.store, by=options.by, relabel=options.relabel, **arguments
    )


def open_stored(options: ReplayOptions) -> se.Monitor | None:
    """The monitor that a log is to be loaded into, if the store has it."""
    with explaining_refusals(), suppress(UnknownMonitor, NoFile):
        monitor = se.Monitor.open(options.model, options.store)
        if monitor.settings.review is None:
            return monitor
        # A log's labels have been paid for already, and a draw would leave most of them out.
        monitor.close()
        return reopener_of(monitor)(review=None)
    return None


def as_stored(options: ReplayOptions, monitor: se.Monitor) -> ReplayOptions:
    """The options, with the stored monitor's in place of those that say what rows mean."""
    stored = monitor.settings
    return replace(
        options,
        classes=[str(each) for each in stored.classes],
        positive=None if stored.positive is None else str(stored.positive),
        default_label=None if stored.default_label is None else str(stored.default_label),
        by=stored.by,
        threshold=stored.threshold,
        feedback=stored.feedback,
        label_timeout=f"{stored.label_timeout:f}s",
        relabel=stored.relabel,
    )


def require_shadow(options: ReplayOptions, monitor: se.Monitor) -> None:
    if Role.SHADOW in options.columns and monitor.settings.shadow is None:
        raise ReplayError(
            f"the stored monitor {monitor.name!r} has no shadow for --shadow to feed. Its service "
            "must first name one, with Monitor(shadow=...)."
        )


def slice_spellings(monitor: se.Monitor) -> dict[str, SliceSpelling]:
    def stored(position: int) -> list[str]:
        return [values[position] for values in monitor.slices()]

    return {name: SliceSpelling(partial(stored, i)) for i, name in enumerate(monitor.settings.by)}

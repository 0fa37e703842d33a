"""A log loaded into a stored monitor, with its own times."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

import streameval as se
from streameval.backends.lookup import UnknownMonitor
from streameval.event import OTHER_VALUE
from streameval.monitor import reopener_of
from streameval.replay.cells.classes import NO_CLASS
from streameval.replay.cells.ids import SliceSpelling
from streameval.replay.errors import ReplayError
from streameval.replay.log import Log
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.playback import monitor_settings, predictions_in
from streameval.replay.reading import slice_key
from streameval.stores.store import NoFile

FLUSH_SECONDS = 300

_INTEGER = re.compile(r"-?[0-9]+")


@contextmanager
def explaining_refusals() -> Iterator[None]:
    try:
        yield
    except (se.StoreError, ValueError, ModuleNotFoundError) as error:
        raise ReplayError(str(error)) from None


def stored_monitor(settings: ReplayOptions) -> se.Monitor | None:
    with explaining_refusals(), suppress(UnknownMonitor, NoFile):
        return (
            _without_draw(se.Monitor.open(settings.model, settings.store))
            if settings.store
            else None
        )
    return None


def _without_draw(monitor: se.Monitor) -> se.Monitor:
    """A log's labels have been paid for already, and a draw would leave most of them out."""
    if monitor.settings.review is None:
        return monitor
    monitor.close()
    return reopener_of(monitor)(review=None)


def as_stored(settings: ReplayOptions, monitor: se.Monitor) -> ReplayOptions:
    """The stored monitor has the say on what the log's rows mean."""
    stored = monitor.settings
    return replace(
        settings,
        classes=[str(each) for each in stored.classes],
        positive=None if stored.positive is None else str(stored.positive),
        default_label=None if stored.default_label is None else str(stored.default_label),
        by=stored.by,
        threshold=stored.threshold,
        feedback=stored.feedback,
        label_timeout=f"{stored.label_timeout:f}s",
        relabel=stored.relabel,
    )


def require_shadow(settings: ReplayOptions, monitor: se.Monitor) -> None:
    if Role.SHADOW in settings.columns and monitor.settings.shadow is None:
        raise ReplayError(
            f"the stored monitor {monitor.name!r} has no shadow for --shadow to feed. Its service "
            "must first name one, with Monitor(shadow=...)."
        )


def class_values(names: Sequence[str]) -> Sequence[Hashable]:
    """The classes of a monitor that flags make."""
    return list(map(int, names)) if all(map(_INTEGER.fullmatch, names)) else names


def slice_spellings(monitor: se.Monitor) -> dict[str, SliceSpelling]:
    def stored(position: int) -> list[str]:
        return [values[position] for values in monitor.slices()]

    return {name: SliceSpelling(partial(stored, i)) for i, name in enumerate(monitor.settings.by)}


def load_history(
    log: Log, settings: ReplayOptions, window: int | str, stored: se.Monitor | None
) -> None:
    """Without a `stored` monitor, the flags make one."""
    arguments = monitor_settings(log.classes, settings, class_values(log.classes.names), window)
    arguments["relabel"] = settings.relabel
    with (
        explaining_refusals(),
        stored
        or se.Monitor(settings.model, store=settings.store, by=settings.by, **arguments) as monitor,
    ):
        spellings = slice_spellings(monitor)
        vocabularies = zip(spellings.items(), log.predictions.slicings.values(), strict=True)
        slices = {
            name: np.array([*map(spell, vocabulary.codes), OTHER_VALUE], object)
            for (name, spell), vocabulary in vocabularies
        }
        for batch in log.events():
            is_label = batch[Role.TRUTH].to_numpy() != NO_CLASS
            _record_predictions(monitor, batch.filter(~is_label), log, slices)
            record_labels(monitor, batch.filter(is_label))


def record_labels(monitor: se.Monitor, batch: pa.RecordBatch) -> None:
    """Record a batch of labels, and wait until the store has them."""
    times = batch[Role.TIME].to_numpy() if Role.TIME in batch.schema.names else None
    monitor.record_labels(batch[Role.ID], _classes(monitor, batch[Role.TRUTH]), timestamp=times)
    monitor.flush(FLUSH_SECONDS)


def _record_predictions(
    monitor: se.Monitor, batch: pa.RecordBatch, log: Log, slices: dict[str, Any]
) -> None:
    said = predictions_in(batch, log)
    for role in (Role.PREDICTION, Role.SHADOW):
        if said[role] is not None:
            said[role.value] = _classes(monitor, batch[role])
    by = {
        name: texts[batch[slice_key(position)].to_numpy()]
        for position, (name, texts) in enumerate(slices.items())
    }
    times = batch[Role.TIME].to_numpy()
    monitor.record_predictions(batch[Role.ID], **said, timestamp=times, by=by or None)


def _classes(monitor: se.Monitor, positions: pa.Array) -> list[Hashable]:
    classes = [*monitor.settings.classes, None]  # the last is at NO_CLASS
    return [classes[position] for position in positions.to_numpy().tolist()]

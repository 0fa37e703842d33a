"""A log loaded into a stored monitor, with its own times."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa

import streameval as se
from streameval.event import OTHER_VALUE
from streameval.replay.cells.classes import NO_CLASS
from streameval.replay.errors import explaining_refusals
from streameval.replay.log import Log
from streameval.replay.monitors import make_stored, slice_spellings
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.playback import predictions_in
from streameval.replay.reading import slice_key

FLUSH_SECONDS = 300


def load_history(
    log: Log, options: ReplayOptions, window: int | str, stored: se.Monitor | None
) -> None:
    """Record the log in the `stored` monitor, or else in one that the flags make."""
    with explaining_refusals(), stored or make_stored(log.classes, options, window) as monitor:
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

"""The calls that record a batch."""

import os
from itertools import chain
from typing import Any

from streameval import codes
from streameval.backends.backend import Backend
from streameval.counts.pairs import PAIRS_PER_WORD
from streameval.errors import InvalidEvent, Reason
from streameval.event import SliceKey, new_event
from streameval.inputs.batch import ROWS_AT_A_TIME, Batch
from streameval.inputs.encoder import Encoder
from streameval.recording.single import Recorder


class BatchRecorder:
    """Records for the whole monitor or, given its key, for one slice."""

    def __init__(self, encoder: Encoder, backend: Backend, slice_key: SliceKey | None) -> None:
        self._encoder = encoder
        self._backend = backend
        self._slice_key = slice_key

    def record(self, kind: int, *, may_wait: bool = True, **columns: Any) -> None:
        """`columns` are the arguments of `Batch`."""
        # Drawn from the system: processes that share a store must not draw alike.
        group = int.from_bytes(os.urandom(2)) % 32767 + 1 if kind == codes.LABEL else 0
        try:
            batch = Batch(self._encoder, kind, self._slice_key, **columns)
            chunks = batch.events(group, first=self._record_packed(batch))
        except InvalidEvent:
            self._backend.count_error(Reason.INVALID_EVENT)
            raise
        if group and batch.size:
            now = self._encoder.clock.latest
            release = new_event(codes.RELEASE, now, now)
            release.group = group
            chunks = chain(chunks, [[release]])
        self._backend.record_batch(chunks, may_wait=may_wait and batch.size > ROWS_AT_A_TIME)

    def _record_packed(self, batch: Batch) -> int:
        """Count the rows that can go 32 to a word, and say how many those were."""
        done = 0
        for words in batch.packed() or ():
            if not self._backend.record_pairs(words.data, batch.time):
                break
            done += PAIRS_PER_WORD * len(words)
        return done

    def slice_key(self, values: object) -> SliceKey:
        """The key of the slice that has these values, given by name."""
        slicer = self._encoder.slicer
        try:
            return slicer.key(slicer.ordered(values, self._slice_key))
        except InvalidEvent:
            self._backend.count_error(Reason.INVALID_EVENT)
            raise

    def recorder_for(self, values: object) -> Recorder:
        return Recorder(self._encoder, self._backend, self.slice_key(values))

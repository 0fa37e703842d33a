cimport cython

from streameval cimport codes
from streameval.counts.state cimport MonitorState
from streameval.event cimport Event, SliceKey, new_event
from streameval.runtime.lock cimport Tripwire
from streameval.sink cimport Sink
from streameval.inputs.encoder cimport Encoder


cdef class Recorder:
    cdef readonly Encoder _encoder
    cdef readonly SliceKey _slice_key
    cdef Sink _sink
    cdef object _count_error
    cdef MonitorState _state
    cdef Tripwire _tripwire
    cdef object _first, _second

    @cython.final
    @cython.locals(truth=int, predicted=int, said=int, packed=cython.longlong, units=cython.longlong, value=double)
    cdef inline bint _took_shortcut(self, y_true, y_pred, score, amount, shadow) except -1

    @cython.final
    cdef inline int _known(self, value) except -2

    @cython.final
    @cython.locals(now=double, event=Event)
    cdef int _record(self, int kind, prediction_id, y_true, y_pred, score, amount, shadow, timestamp) except -1

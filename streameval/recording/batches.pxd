cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey, new_event
from streameval.inputs.batch cimport Batch
from streameval.inputs.draw cimport Draw
from streameval.inputs.encoder cimport Encoder
from streameval.sink cimport Sink


cdef class BatchRecorder:
    cdef Encoder _encoder
    cdef object _backend
    cdef Sink _sink
    cdef Draw _draw
    cdef SliceKey _slice_key

    cpdef commit(self, Batch batch, bint may_wait)
    @cython.locals(key=SliceKey, now=double, event=Event, batch=Batch)
    cpdef should_review(self, ids, y_pred, score, amount, shadow, timestamp, by)
    cdef Event _release(self, int group)

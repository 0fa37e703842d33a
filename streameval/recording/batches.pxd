cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey, new_event
from streameval.inputs.batch cimport Batch
from streameval.inputs.encoder cimport Encoder
from streameval.sink cimport Sink


cdef class BatchRecorder:
    cdef Encoder _encoder
    cdef object _backend
    cdef Sink _sink
    cdef SliceKey _slice_key

    cpdef commit(self, Batch batch, bint may_wait)
    cdef Event _release(self, int group)

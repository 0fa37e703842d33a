cimport cython
from libc.stdint cimport int64_t

from streameval cimport codes
from streameval.runtime.clock cimport Clock
from streameval.event cimport Event, SliceKey, new_event
from streameval.inputs.amounts cimport amount_units
from streameval.inputs.classes cimport ClassIndex
from streameval.inputs.scores cimport Scorer
from streameval.inputs.slicing cimport Slicer
from streameval.inputs.scalars cimport event_time, id_text


@cython.final
cdef class Encoder:
    cdef readonly ClassIndex classes
    cdef readonly Slicer slicer
    cdef readonly Clock clock
    cdef Scorer scorer
    cdef int positive, negative, flags
    cdef bint sliced, takes_scores
    cdef double max_amount
    cdef str amount_refusal, score_refusal

    @cython.locals(value=double)
    cpdef bint encode(self, Event event, prediction_id, y_true, y_pred, score, amount, timestamp) except -1
    @cython.locals(units=cython.longlong)
    cpdef int64_t amount(self, amount, double limit) except -2
    cdef int decide(self, double score) noexcept
    cdef int _with_score(self, int predicted, double score) except -2
    @cython.locals(ids=list, truths=list, predictions=list, scores=list, amounts=list, timestamps=list, by=list, events=list, event=Event, row=Py_ssize_t)
    cpdef list encode_rows(self, int kind, list columns, SliceKey slice_key, int group, double now, Py_ssize_t first)

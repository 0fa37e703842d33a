cimport cython
from libc.stdint cimport int64_t

from streameval cimport codes
from streameval.runtime.clock cimport Clock
from streameval.event cimport Event
from streameval.inputs.amounts cimport amount_units, ordinary_units
from streameval.inputs.classes cimport ClassIndex
from streameval.inputs.scores cimport Scorer
from streameval.inputs.shadows cimport ShadowEncoder
from streameval.inputs.slicing cimport Slicer
from streameval.inputs.scalars cimport event_time, id_text


@cython.final
cdef class Encoder:
    cdef readonly ClassIndex classes
    cdef readonly Slicer slicer
    cdef readonly ShadowEncoder shadows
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
    cdef long long ordinary_amount(self, amount) noexcept
    cdef int decide(self, double score) noexcept
    cdef int with_score(self, int predicted, double score) except -2

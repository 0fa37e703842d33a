cimport cython

from streameval cimport codes
from streameval.counts.windowed cimport WindowedCounts
from streameval.event cimport Event
from streameval.runtime.clock cimport Clock


@cython.final
cdef class ScopeSettings:
    cdef readonly int classes, positive
    cdef readonly Clock clock
    cdef public object sizes, spans

    cpdef WindowedCounts new_series(self, str name)


@cython.final
cdef class Scope:
    cdef ScopeSettings settings
    cdef readonly long long slice_id
    cdef readonly tuple values
    cdef long long[::1] predicted
    cdef public WindowedCounts outcomes, scored, amounts, scored_amounts, abstained, expected
    cdef dict corrected

    @cython.locals(chances=cython.longlong)
    cdef int add_prediction(self, Event event) except -1
    @cython.locals(cell=int, amount=cython.longlong)
    cdef int add_outcome(self, Event event) except -1
    cdef int prepare_for(self, Event event) except -1
    cdef inline int _prepare_for_prediction(self, Event event) except -1
    cdef inline int _prepare_for_outcome(self, Event event) except -1
    cdef int _start(self, str name) except -1
    cdef int _expected_code(self, Event event) noexcept
    @cython.locals(row=int)
    cdef int _scored_code(self, int truth, long long score) noexcept


cdef long long _probability(long long score) noexcept

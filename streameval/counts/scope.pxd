cimport cython

from streameval cimport codes
from streameval.counts.run cimport Run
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
    cdef readonly bint is_plain
    cdef dict corrected

    @cython.locals(is_new_score=bint)
    cdef int add(self, Event event) except -1
    @cython.locals(chances=cython.longlong)
    cdef inline int _add_prediction(self, Event event) except -1
    @cython.locals(cell=int, amount=cython.longlong)
    cdef inline int _add_outcome(self, Event event) except -1
    cdef inline int _prepare(self, bint has_score, bint has_amount, bint abstains) except -1
    @cython.locals(abstains=bint)
    cdef int prepare_for(self, Event event) except -1
    cdef int _start(self, str name) except -1
    cdef int _expected_code(self, int predicted, long long score) noexcept
    @cython.locals(row=int)
    cdef int _scored_code(self, int truth, long long score) noexcept
    @cython.locals(has_score=bint, has_amount=bint)
    cdef int prepare_for_rows(self, Run run, Py_ssize_t start, Py_ssize_t stop) except -1
    @cython.locals(outcomes=Py_ssize_t, end=Py_ssize_t, is_stretch=bint)
    cdef Py_ssize_t add_rows(self, Run run, Py_ssize_t start, Py_ssize_t stop) except -1
    @cython.locals(paired=Py_ssize_t, outcomes=Py_ssize_t, row=Py_ssize_t, score=cython.longlong)
    cdef Py_ssize_t _add_part(self, Run run, Py_ssize_t start, Py_ssize_t stop, bint is_stretch) except -1
    cdef Py_ssize_t _add_pairs(self, Run run, Py_ssize_t start, Py_ssize_t stop) except -1
    @cython.locals(classes=int, outcomes=Py_ssize_t, row=Py_ssize_t, truth=int, predicted=int, is_outcome=bint, counts="long long[::1]", truths="const short[::1]", predictions="const short[::1]", row_codes="int[::1]")
    cdef Py_ssize_t _add_cells(self, Run run, Py_ssize_t start, Py_ssize_t stop, bint is_stretch) except -1
    @cython.locals(row=Py_ssize_t, truth=int, predicted=int, amount=cython.longlong, code=int)
    cdef _write_amounts(self, Run run, Py_ssize_t start, Py_ssize_t stop)
    @cython.locals(row=Py_ssize_t, truth=int, predicted=int, code=int)
    cdef _write_scored_codes(self, Run run, Py_ssize_t start, Py_ssize_t stop)


cdef bint _is_outcome(int truth, int predicted) noexcept
cdef int _amount_code(int cell, long long amount) noexcept
cdef long long _probability(long long score) noexcept

cimport cython

from streameval cimport codes
from streameval.counts.run cimport Run
from streameval.counts.windows cimport CountWindow, TimeWindow, Totals
from streameval.event cimport Event
from streameval.runtime.clock cimport Clock


@cython.final
cdef class WindowedCounts:
    cdef int code_count, sums
    cdef Clock clock
    cdef Totals totals
    cdef dict by_size, by_span
    cdef CountWindow first_counted
    cdef TimeWindow first_timed
    cdef list table

    @cython.locals(counted=CountWindow, timed=TimeWindow)
    cpdef set_windows(self, sizes, spans)
    cdef int add(self, int code, long long weight, Event event) except -1
    cdef int add_one(self, int code, double time) except -1
    cdef inline int _add_unordered(self, int code, long long weight, long long copies, double time) except -1
    cdef int _add_row(self, int code, long long weight, long long copies) except -1
    cdef Py_ssize_t end_of_stretch(self, Run run, Py_ssize_t start, Py_ssize_t stop) noexcept
    @cython.locals(is_long=bint)
    cdef int add_rows(self, Run run, Py_ssize_t start, Py_ssize_t stop, bint is_stretch) except -1
    @cython.locals(tally=Totals, code=int, weight=cython.longlong)
    cdef _add_tally(self, Run run, Py_ssize_t start, Py_ssize_t stop)
    cdef list add_pairs(self, words, double time)
    @cython.locals(counted=CountWindow, timed=TimeWindow)
    cpdef read(self, size, span)

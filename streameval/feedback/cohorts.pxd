cimport cython

from streameval cimport codes
from streameval.runtime.clock cimport Clock


@cython.final
cdef class CohortTable:
    cdef readonly double seconds
    cdef readonly long long newest
    cdef readonly Py_ssize_t columns, last_row
    cdef readonly double[::1] cells
    cdef public CohortTable next
    cdef readonly Clock clock
    cdef int levels, size
    cdef readonly Py_ssize_t step
    cdef Py_ssize_t row
    cdef double start, end
    cdef readonly long long[::1] is_used
    cdef long long[::1] oldest, earlier

    cpdef int add(self, double time, Py_ssize_t column, double value) except -1
    @cython.locals(cohort=cython.longlong, position=double)
    cdef int _select(self, double time) except -1
    @cython.locals(level=int)
    cdef Py_ssize_t _row_of(self, long long cohort) except -1
    @cython.locals(level=int)
    cdef int _set_newest(self, long long newest) except -1
    @cython.locals(level=int, first=cython.longlong, cohort=cython.longlong, row=Py_ssize_t)
    cpdef int advance(self, long long newest) except -1
    @cython.locals(column=Py_ssize_t)
    cdef int _move(self, Py_ssize_t row, Py_ssize_t target) except -1
    @cython.locals(now=double, margin=double)
    cdef bint _is_clock_set_back(self, double time) except -1
    cpdef merge(self, CohortTable other)
    @cython.locals(row=Py_ssize_t, target=Py_ssize_t, column=Py_ssize_t, value=double)
    cdef _absorb(self, CohortTable other)
    @cython.locals(narrow=cython.double[::1], row=Py_ssize_t, column=Py_ssize_t)
    cpdef int widen(self, Py_ssize_t columns) except -1
    @cython.locals(level=int, cohort=cython.longlong, end=cython.longlong)
    cpdef list cohorts(self)
    @cython.locals(level=int, cohort=cython.longlong, row=Py_ssize_t, target=Py_ssize_t)
    cpdef int add_into(self, double[:, :, ::1] sums, Py_ssize_t position, CohortTable layout, const long long[::1] places) except -1
    @cython.locals(column=Py_ssize_t)
    cdef inline int _add_row(self, Py_ssize_t row, double[:, :, ::1] sums, Py_ssize_t position, Py_ssize_t place) except -1

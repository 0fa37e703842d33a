cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey


@cython.final
cdef class Run:
    cdef readonly Event common
    cdef readonly object columns
    cdef readonly list keys
    cdef readonly Py_ssize_t size
    cdef readonly bint has_scores, has_amounts, has_times, has_slices, is_binary, is_plain
    cdef bint is_partly_timestamped, is_open
    cdef const short[::1] truth, predicted
    cdef const long long[::1] scores, amounts
    cdef const double[::1] times
    cdef const unsigned char[::1] is_timestamped
    cdef const int[::1] slices
    cdef int[::1] row_codes
    cdef long long[::1] weights

    cpdef open(self)
    cdef bint any_score(self, Py_ssize_t start, Py_ssize_t stop) noexcept
    cdef bint any_amount(self, Py_ssize_t start, Py_ssize_t stop) noexcept
    @cython.locals(found=int, row=Py_ssize_t)
    cdef bint any_abstention(self, Py_ssize_t start, Py_ssize_t stop) noexcept
    @cython.locals(slices="const int[::1]", truths="short[::1]", predictions="short[::1]", amounts="long long[::1]", times="double[::1]", row=Py_ssize_t, group=Py_ssize_t, place=Py_ssize_t)
    cdef Run grouped(self, long long[::1] groups, long long[::1] starts)
    @cython.locals(time=double)
    cdef double time_of(self, Py_ssize_t row) noexcept
    cdef void fill(self, Event event, Py_ssize_t row) noexcept
    cdef SliceKey slice_key(self, Py_ssize_t row)


cdef bint _any_given(const long long[::1] values, Py_ssize_t start, Py_ssize_t stop) noexcept

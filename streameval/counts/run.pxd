cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey


@cython.final
cdef class Run:
    cdef readonly Event common
    cdef readonly object columns
    cdef readonly list keys
    cdef readonly Py_ssize_t size
    cdef readonly bint has_scores, has_amounts, has_times, has_slices, is_binary
    cdef bint is_partly_timestamped, is_open
    cdef const short[::1] truth, predicted
    cdef const long long[::1] scores, amounts
    cdef const double[::1] times
    cdef const unsigned char[::1] is_timestamped
    cdef const int[::1] slices

    cpdef Run part(self, Py_ssize_t start, Py_ssize_t stop)
    cpdef open(self)
    cdef void fill(self, Event event, Py_ssize_t row) noexcept
    cdef SliceKey slice_key(self, Py_ssize_t row)

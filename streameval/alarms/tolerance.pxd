cimport cython
from libc cimport math

cdef double LOWEST_RATE


@cython.final
cdef class Tolerance:
    cdef readonly bint is_default
    cdef double given, odds, share

    cpdef double acceptable(self, double rate) except -1


cpdef double with_worse_odds(double rate, double factor) except -1
@cython.locals(spread=double)
cpdef double lower_bound(double rate, double n, double z) except -1

cimport cython

from streameval.runtime cimport native

cpdef bint is_time(double seconds) noexcept


@cython.final
cdef class Clock:
    cdef object function
    cdef readonly double latest
    cdef public double correction
    cdef public bint is_behind

    @cython.locals(now=double)
    cpdef double read(self) except? -1
    @cython.locals(now=double)
    cdef double _ask(self, function) except? -1

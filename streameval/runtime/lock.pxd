cimport cython

from streameval.runtime cimport native


@cython.final
cdef class Lock:
    cdef public object deliver
    cdef public bint has_changes
    cdef object mutex
    cdef size_t holder
    cdef int depth, waiting

    @cython.locals(thread=size_t)
    cdef int acquire(self) except -1
    @cython.locals(is_due=bint)
    cdef int release(self) except -1
    cdef int _deliver(self) except -1
    cdef int _wait(self) except -1


@cython.final
cdef class Tripwire:
    cdef public bint is_armed
    cdef Lock lock
    cdef object action

    cpdef int trip(self) except -1
    cdef int _fire(self) except -1

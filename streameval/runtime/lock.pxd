cimport cython

from streameval.runtime cimport native


@cython.final
cdef class Lock:
    cdef public object callback
    cdef public bint callback_due
    cdef object mutex
    cdef size_t holder
    cdef int depth, waiting

    @cython.locals(thread=size_t)
    cdef int acquire(self) except -1
    @cython.locals(call_back=bint)
    cdef int release(self) except -1
    cdef int _call_back(self) except -1
    cdef int _wait(self) except -1

cimport cython

from streameval cimport codes

cdef unsigned long long _MASK, _STEP, _FIRST_MIX, _SECOND_MIX


@cython.locals(bits=cython.ulonglong, character=Py_UCS4, rank=int)
cpdef int rank_of(str id_text) except -1


@cython.final
cdef class Sample:
    cdef public int level, era
    cdef public long long[::1] highest, waiting
    cdef public long long predictions, labels, peak
    cdef public double lower_at, settled_at

    @cython.locals(level=cython.longlong)
    cdef bint includes(self, int rank, int era) noexcept
    cpdef int count(self, int state, int rank, long long change) except -1
    cdef int era_of_label(self, double now) noexcept
    @cython.locals(state=int, era=int)
    cdef list rise(self, double lower_at)
    @cython.locals(level=int, needed=cython.longlong)
    cdef lower(self, double now, double timeout, long long max_pending)

cimport cython

from streameval cimport codes
from streameval.runtime.clock cimport is_time


@cython.final
cdef class SliceKey:
    cdef readonly long long id
    cdef readonly tuple values


@cython.final
cdef class Event:
    cdef public short kind, truth, predicted, group, flags, level, previous
    cdef public long long score, copies, amount
    cdef public double time, recorded_at, delay, predicted_at, previous_time
    cdef public str id
    cdef public SliceKey slice

    cdef void clear(self, int kind, double time, double recorded_at) noexcept
    @cython.locals(other=Event)
    cpdef Event copy(self)
    @cython.locals(scored=bint)
    cpdef bint is_in_range(self, int classes) noexcept


@cython.locals(event=Event)
cpdef Event new_event(int kind, double time, double recorded_at)

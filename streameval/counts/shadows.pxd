cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey
from streameval.feedback.tables cimport FeedbackTables
from streameval.runtime.clock cimport Clock

cdef int PREDICTED, CELLS, POOLED
cdef long long SLICE_BITS, NAME_SHIFT, SLICE_MASK


@cython.locals(slice_id=cython.longlong)
cpdef int said_by(SliceKey key) except -2


@cython.final
cdef class ShadowCounts:
    cdef readonly str name
    cdef readonly long long number
    cdef readonly double since, latest
    cdef readonly double[::1] sums
    cdef readonly list tables
    cdef public bint has_tables
    cdef readonly dict groups
    cdef int positive

    @cython.locals(is_ours=bint)
    cdef int add(self, Event event, bint flags, long long slice_id) except -1
    @cython.locals(pair=int)
    cdef inline int _add(self, Event event, bint flags) except -1
    @cython.locals(side=FeedbackTables, pooled=FeedbackTables)
    cdef int _add_to_tables(self, Event event, bint flags, long long short_id) except -1
    @cython.locals(amount=double)
    cdef inline void _count(self, int cell, Event event, int sign) noexcept
    cdef int _group(self, short_id) except -1
    cdef _count_rows(self, int cell, rows, amounts)


@cython.final
cdef class Shadows:
    cdef readonly dict by_number, keys
    cdef readonly ShadowCounts current
    cdef int classes, positive
    cdef Clock clock
    cdef object wanted

    @cython.locals(key=SliceKey, short_id=cython.longlong)
    cdef SliceKey slice_of(self, SliceKey carrier, long long tag)
    @cython.locals(counts=ShadowCounts, values=tuple, name=str)
    cdef int observe(self, Event event, long long tag) except -1
    @cython.locals(slice_id=cython.longlong)
    cdef int observe_own(self, Event event, int shadow, SliceKey key) except -1

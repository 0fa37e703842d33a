cimport cython

from streameval cimport codes


@cython.final
cdef class Entry:
    cdef str key
    cdef short state, truth, predicted, score
    cdef long long slice_id
    cdef readonly long long place
    cdef double time, deadline, timeout


@cython.final
cdef class Index:
    cdef list shards

    cdef dict shard(self, str key)


@cython.final
cdef class Queue:
    cdef int first_state, last_state
    cdef long long size
    cdef object swept, unswept

    cdef bint holds(self, Entry entry) noexcept
    cdef int push(self, Entry entry) except -1
    @cython.locals(entry=Entry)
    cdef _sweep(self)
    @cython.locals(entry=Entry)
    cdef Entry oldest(self)

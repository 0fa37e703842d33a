cimport cython

from streameval cimport codes
from streameval.join.sample cimport Sample


cdef class Entry:
    cdef str key
    cdef short state, truth, predicted, score, flags, rank, era
    cdef short match_level  # a detail, but here it only fills a gap
    cdef long long slice_id
    cdef readonly long long place
    cdef double time, deadline, timeout


@cython.final
cdef class DetailedEntry(Entry):
    cdef long long amount
    cdef str id_text, earlier_labels
    cdef double label_time


@cython.final
cdef class Index:
    cdef list shards

    cdef dict shard(self, str key)
    cdef int forget(self, Entry entry) except -1


@cython.final
cdef class Queue:
    cdef int first_state, last_state
    cdef Index index
    cdef Sample sample
    cdef public long long size, dropped
    cdef long long allowance
    cdef readonly object swept, unswept

    cdef bint holds(self, Entry entry) noexcept
    cdef bint keeps(self, Entry entry) except -1
    cdef int count(self, Entry entry, int change) except -1
    cdef int push(self, Entry entry) except -1
    @cython.locals(entry=Entry)
    cdef _sweep(self)
    @cython.locals(entry=Entry)
    cdef Entry oldest(self)

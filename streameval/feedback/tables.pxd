cimport cython

from streameval.event cimport Event


@cython.final
cdef class FeedbackTables:
    cdef readonly object switched_at

    cdef int observe(self, Event event, long long slice_id) except -1

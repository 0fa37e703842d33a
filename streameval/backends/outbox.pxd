cimport cython

from streameval.event cimport Event
from streameval.sink cimport Sink


cdef class Outbox(Sink):
    cdef public long long limit, size, dropped
    cdef readonly object sealed
    cdef list filling

    cdef int record(self, Event event) except -1


@cython.locals(event=Event, count=Py_ssize_t)
cpdef Py_ssize_t count_ids(list events) except -1

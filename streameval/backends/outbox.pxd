from streameval.event cimport Event
from streameval.sink cimport Sink


cdef class Outbox(Sink):
    cdef public long long limit, size, dropped
    cdef readonly object sealed
    cdef list filling

    cdef int record(self, Event event) except -1

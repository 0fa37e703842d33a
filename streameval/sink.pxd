cimport cython

from streameval.event cimport Event
from streameval.runtime.lock cimport Lock, Tripwire


cdef class Sink:
    cdef int record(self, Event event) except -1
    @cython.locals(event=Event)
    cpdef record_all(self, list events)


cdef class EventList(Sink):
    cdef readonly list events

    cdef int record(self, Event event) except -1


cdef class LockedSink(Sink):
    cdef Lock lock
    cdef Sink sink
    cdef Tripwire tripwire

    cdef int record(self, Event event) except -1
    cpdef record_all(self, list events)

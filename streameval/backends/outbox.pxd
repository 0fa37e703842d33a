cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey
from streameval.sink cimport Sink


cdef class Outbox(Sink):
    cdef public long long limit, size, dropped
    cdef readonly object sealed
    cdef list filling
    cdef set open_groups
    cdef int last_group

    cdef int record(self, Event event) except -1
    @cython.final
    cdef inline int _append(self, Event event) except -1


@cython.locals(event=Event, count=Py_ssize_t)
cpdef Py_ssize_t count_ids(list events) except -1

@cython.locals(event=Event)
cpdef bint has_prediction(list events) except -1

@cython.locals(copies=list, original=Event, event=Event)
cpdef list translated(list events, list places, key_of, int feedback_flag)

cdef int _placed(int index, list places) except -2

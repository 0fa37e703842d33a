cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey, new_event
from streameval.sink cimport Sink
from streameval.join.entries cimport Entry, Index, Queue


cdef class Join(Sink):
    cdef Sink sink
    cdef long long[::1] counts
    cdef double timeout
    cdef readonly double due
    cdef public double horizon
    cdef long long max_pending
    cdef int default_label
    cdef Index index
    cdef readonly Queue predictions, labels, matched

    @cython.locals(found=Entry)
    cdef int record(self, Event event) except -1
    @cython.locals(entry=Entry)
    cdef Entry _find(self, str key, double time, double now)
    @cython.locals(entry=Entry, now=double)
    cdef int _take_prediction(self, Entry found, str key, Event event) except -1
    @cython.locals(entry=Entry, now=double)
    cdef int _take_label(self, Entry found, str key, Event event) except -1
    @cython.locals(entry=Entry)
    cdef Entry _new_entry(self, str key, int truth, Event event)
    @cython.locals(held=bint, match=Event)
    cdef bint _match(self, Entry prediction, int truth, int group, double time, double now) except -1
    @cython.locals(time=double)
    cdef int _release(self, Entry prediction, double now) except -1
    @cython.locals(oldest=Entry)
    cdef int _enqueue(self, Queue queue, Entry entry, int state, double now) except -1
    cdef int _count_departure(self, int side, int result) except -1
    cdef int _retire(self, Entry entry, int result, double now) except -1
    @cython.locals(due=double)
    cpdef expire(self, double now, long long limit)
    @cython.locals(oldest=Entry)
    cdef double _expire(self, Queue queue, double now, long long limit) except? -1


@cython.locals(event=Event)
cdef Event _event_of(Entry prediction, int kind, double time, double now)

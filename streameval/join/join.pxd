cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey, new_event
from streameval.sink cimport Sink
from streameval.join cimport codes as marks
from streameval.join.entries cimport DetailedEntry, Entry, Index, Queue
from streameval.join.sample cimport Sample, rank_of

cdef long long LEFTOVERS_AT_A_TIME


cdef class Join(Sink):
    cdef Sink sink
    cdef long long[::1] counts
    cdef double timeout
    cdef readonly double due
    cdef public double horizon
    cdef long long max_pending
    cdef int default_label
    cdef bint relabel, keeps_ids
    cdef public dict id_texts
    cdef Index index
    cdef readonly Sample sample
    cdef readonly Queue predictions, labels, matched

    cdef int record(self, Event event) except -1
    @cython.locals(found=Entry)
    cdef inline int _join(self, str key, Event event) except -1
    @cython.locals(entry=Entry, stays=bint)
    cdef inline Entry _find(self, str key, double time, double now)

    @cython.locals(entry=Entry, now=double, is_drawn=bint)
    cdef inline int _take_prediction(self, Entry label, str key, Event event) except -1
    @cython.locals(level=int, weight=int, is_left_out=bint, repeat=Event)
    cdef int _repeat(self, str key, Event event) except -1
    cdef inline int _take_label(self, Entry prediction, Event event) except -1
    @cython.locals(entry=Entry, era=int, is_sampled=bint)
    cdef inline int _take_early_label(self, str key, Event event) except -1
    cdef inline int _remove_label(self, Entry label) except -1
    @cython.locals(entry=Entry)
    cdef inline Entry _new_entry(self, str key, int truth, Event event, bint is_detailed)
    @cython.locals(entry=Entry, details=DetailedEntry, is_detailed=bint)
    cdef inline Entry _new_prediction(self, str key, Event event, Entry label)
    cdef inline str _id_text(self, str key)

    @cython.locals(held=bint, match=Event, details=DetailedEntry)
    cdef inline bint _match(self, Entry prediction, int truth, int group, double time, double now) except -1
    cdef inline bint _replaces_label(self, DetailedEntry entry, Event event) except -1
    @cython.locals(previous=int, previous_time=double, change=Event)
    cdef inline int _correct(self, DetailedEntry entry, Event event) except -1
    @cython.locals(time=double)
    cdef inline int _release(self, Entry prediction, double now) except -1
    @cython.locals(event=Event, details=DetailedEntry, key=SliceKey)
    cdef inline Event _event_of(self, Entry prediction, int kind, double time, double now)

    cdef inline bint _admit(self, Entry entry, int era) except -1
    cdef inline int _enqueue(self, Queue queue, Entry entry, int state, double now) except -1
    @cython.locals(oldest=Entry, sampled=cython.longlong)
    cdef inline int _make_room(self, Queue queue, double now) except -1
    cdef inline int _halve_sample(self, double now) except -1
    cdef inline int _retire(self, Entry entry, int result, double now) except -1
    cdef inline int _count_departure(self, int side, int result) except -1
    @cython.locals(due=double)
    cpdef expire(self, double now, long long limit)
    @cython.locals(oldest=Entry)
    cdef inline double _expire(self, Queue queue, double now, long long limit) except? -1


@cython.locals(details=DetailedEntry, label_details=DetailedEntry)
cdef int _inherit(Entry prediction, Entry label) except -1
@cython.locals(is_known=bint)
cdef double _label_time(DetailedEntry entry) noexcept
cdef bint _is_error(int truth, int predicted) noexcept

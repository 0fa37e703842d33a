cimport cython

from streameval cimport codes
from streameval.counts.shadows cimport said_by
from streameval.event cimport Event
from streameval.join cimport codes as marks
from streameval.sink cimport Sink

cdef unsigned long long _FNV_START, _FNV_STEP, _MASK, _FIRST_MIX, _SECOND_MIX
cdef double[::1] _CHANCES, _ROOTS


cdef class Draw(Sink):
    cdef Sink sink
    cdef int positive, passed_step, flagged_step, disagreement_step
    cdef double share
    cdef list slice_steps, recent
    cdef long long[::1] steps, block
    cdef double[::1] seen
    cdef bint is_fitted
    cdef Py_ssize_t block_size, block_limit, next_recent
    cdef dict kept

    cdef int record(self, Event event) except -1
    @cython.locals(event=Event)
    cpdef record_all(self, list events)
    cpdef bint is_drawn(self, Event event) except -1
    @cython.locals(answers=list, events=list, event=Event)
    cpdef list are_drawn(self, chunks, bint has_scores)
    @cython.locals(event=Event)
    cdef _mark_all(self, list events)
    cdef inline int _mark(self, Event event) except -1
    @cython.locals(step=int)
    cdef inline int _flags(self, Event event, bint is_recorded) except -1
    @cython.locals(step=int, found=int, position=Py_ssize_t, steps=dict)
    cdef inline int _fixed_step(self, Event event) except -1
    @cython.locals(is_prediction=bint)
    cdef bint _follows_score(self, Event event) except -1
    @cython.locals(kept=cython.longlong)
    cdef inline int _by_score(self, Event event) except -1
    @cython.locals(counts="long long[::1]", size=Py_ssize_t, events=list, event=Event)
    cdef _prime(self, chunks)
    @cython.locals(block="double[::1]", index=Py_ssize_t, fading=double)
    cdef _learn(self, batch)
    @cython.locals(size=double, total=double, squares=double, boost=double, index=Py_ssize_t)
    cdef tuple _drawn_share(self, double[::1] counts)
    @cython.locals(floor=double, ceiling=double, low=double, high=double, scale=double, excess=double, chance=double, index=Py_ssize_t)
    cdef _fitted(self)
    cdef _change(self, long long[::1] steps, batch)
    @cython.locals(event=Event, before=int, after=int)
    cdef _keep(self, list events, long long[::1] steps, dict kept)


@cython.locals(copies=list, original=Event, event=Event)
cpdef list remarked(list events, bint is_reviewed)
cdef int _bin_of(Event event) noexcept
@cython.locals(text=str, bits=cython.ulonglong, character=Py_UCS4, is_drawn=bint)
cdef int _drawn(id_text, int step) except -1

cimport cython

from streameval cimport codes
from streameval.event cimport Event
from streameval.feedback cimport codes as layout
from streameval.feedback.cohorts cimport CohortTable
from streameval.feedback.delays cimport DelayTable
from streameval.join cimport codes as marks
from streameval.runtime.clock cimport Clock


@cython.final
cdef class ScopeTables:
    cdef readonly CohortTable history, reviews, delay_sums
    cdef readonly dict windows
    cdef Clock clock


@cython.final
cdef class FeedbackTables:
    cdef readonly object switched_at
    cdef readonly tuple spans
    cdef readonly dict scopes
    cdef readonly ScopeTables whole, scores, drawn_scores
    cdef readonly CohortTable draws
    cdef readonly list delays
    cdef readonly DelayTable earlier_delays
    cdef readonly double first_prediction, last_draw
    cdef readonly long long[::1] offsets
    cdef readonly Py_ssize_t columns
    cdef int classes, positive, latest_label
    cdef double start, first_unflagged, unrounded
    cdef bint is_sliced, is_sampled
    cdef Clock clock

    @cython.locals(block=Py_ssize_t)
    cpdef restore(self, state)
    cdef int observe(self, Event event, long long slice_id) except -1
    @cython.locals(event=Event, weight=double, repeats=cython.longlong)
    cdef int _take_back(self, Event repeat, long long slice_id) except -1
    cdef int _count_in_scopes(self, Event event, long long slice_id) except -1
    cdef int _observe_unflagged(self, Event event, long long slice_id) except -1
    @cython.locals(delays=DelayTable)
    cdef int _observe(self, Event event, long long slice_id) except -1
    @cython.locals(scope=ScopeTables)
    cdef ScopeTables _slice(self, slice_id)
    @cython.locals(column=Py_ssize_t)
    cdef int _count(self, ScopeTables scope, Event event) except -1
    @cython.locals(cell=Py_ssize_t, is_joined=bint, block=int, weight=double, square=double, delay=double)
    cdef int _count_label(self, ScopeTables scope, Event event, int truth, int sign) except -1
    @cython.locals(column=Py_ssize_t)
    cdef int _add_drawn_score(self, Event event, int truth, double weight, double square) except -1
    @cython.locals(side=int)
    cdef int _count_draw(self, Event event) except -1
    cdef int _add(self, ScopeTables scope, Event event, int block, Py_ssize_t column, double value) except -1
    @cython.locals(column=Py_ssize_t)
    cdef int _count_review(self, ScopeTables scope, Event event) except -1
    @cython.locals(side=int, chances=double)
    cdef int _count_score(self, Event event) except -1
    @cython.locals(run=int, column=Py_ssize_t)
    cdef int _add_score(self, Event event, int truth, int sign) except -1
    cdef int _teach(self, DelayTable delays, Event event) except -1


@cython.locals(step=int, weight=double)
cdef double _weight_of(Event event) noexcept
cdef bint _has_delay(Event event) noexcept
cdef bint _is_joined(Event event) noexcept

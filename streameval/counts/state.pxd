cimport cython

from streameval cimport codes
from streameval.alarms.alarm_set cimport AlarmSet
from streameval.counts.calendar cimport Calendar
from streameval.counts.run cimport Run
from streameval.counts.scope cimport Scope, ScopeSettings
from streameval.counts.shadows cimport Shadows
from streameval.event cimport Event, SliceKey, new_event
from streameval.sink cimport Sink
from streameval.feedback.tables cimport FeedbackTables
from streameval.runtime.clock cimport Clock
from streameval.runtime.lock cimport Lock

cdef long long RECENT_MASK


cdef class MonitorState(Sink):
    cdef readonly ScopeSettings scope_settings
    cdef readonly Clock clock
    cdef readonly Lock lock
    cdef readonly Scope whole
    cdef readonly Calendar calendar
    cdef readonly AlarmSet alarms
    cdef readonly FeedbackTables feedback
    cdef readonly Shadows shadows
    cdef readonly object examples, plan, deadlines, notices
    cdef public SliceKey unsliced
    cdef readonly dict slices, retired, errors, batch_ids, window_starts
    cdef readonly object transitions
    cdef readonly long long[::1] join_counts, delays
    cdef readonly double delay_sum, last_label
    cdef public long long max_slices, outcomes
    cdef double[::1] delay_bounds
    cdef Event reused
    cdef list recent_slices

    @cython.locals(key=SliceKey, slice_id=cython.longlong)
    cdef int record(self, Event event) except -1
    cdef SliceKey _count_shadow(self, Event event, SliceKey carrier, long long tag)
    @cython.locals(now=double, event=Event)
    cdef int update_now(self, int truth, int predicted, long long score, long long amount, int shadow, SliceKey slice_key) except -1
    @cython.locals(now=double, event=Event)
    cdef int update_bare(self, int truth, int predicted) except -1
    @cython.final
    cdef inline bint _is_ordinary(self, double now) noexcept
    @cython.final
    cdef inline int _finish_update(self, int truth, int predicted, double now) except -1
    @cython.locals(row=Event, scope=Scope)
    cpdef record_table(self, list rows, seed, double time)
    @cython.final
    @cython.locals(slice_id=cython.longlong, is_today=cython.bint)
    cdef inline int _count(self, Event event, Scope scope) except -1
    @cython.locals(event=Event, row=Py_ssize_t, outcomes=Py_ssize_t)
    cpdef record_run(self, Run run)
    @cython.locals(scope=Scope)
    cdef _add_to_slice(self, Run run, SliceKey slice_key)
    @cython.locals(sizes="long long[::1]", groups="long long[::1]", ids="long long[::1]", bounds="long long[::1]", seen=list, numbers=dict, scope=Scope, grouped=Run, row=Py_ssize_t, key=Py_ssize_t, group=Py_ssize_t)
    cdef _add_to_slices(self, Run run)
    cdef int _correct(self, Event event, Scope scope) except -1
    @cython.final
    cdef inline int _pass_on(self, Event event, long long slice_id) except -1
    @cython.final
    cdef inline int _note_label(self, double time) except -1
    @cython.locals(bucket=Py_ssize_t)
    cdef int _note_delay(self, double delay, long long copies) except -1
    @cython.locals(index=Py_ssize_t)
    cpdef add_join_counts(self, changes)
    @cython.final
    @cython.locals(scope=Scope)
    cdef inline Scope _find(self, long long slice_id)
    @cython.locals(scope=Scope)
    cdef Scope _admit(self, SliceKey slice_key, long long predictions)
    @cython.locals(scope=Scope)
    cdef Scope _origin(self, long long slice_id)
    cdef Scope _scope_of_row(self, Event row)

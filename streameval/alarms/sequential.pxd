cimport cython

from streameval cimport codes
from streameval.alarms.detector cimport Detector
from streameval.alarms.groups cimport Groups
from streameval.alarms.onset cimport Onset, Tally
from streameval.alarms.rules cimport Rule
from streameval.event cimport Event

cdef long long MAX_RELEASED, ROWS_AT_ONCE, CACHED_SLICES


@cython.final
cdef class Watch:
    cdef readonly long long slice_id
    cdef readonly list detectors, tallies
    cdef int last_index
    cdef Tally last_tally

    cdef inline Tally tally(self, int index)


@cython.final
cdef class SequentialTest:
    cdef readonly object settings, reference
    cdef dict watches
    cdef public SequentialTest next
    cdef object report
    cdef Rule rule
    cdef int classes, positive
    cdef bint warm
    cdef bint per_slice, keeps_tallies
    cdef double warm_at
    cdef long long random
    cdef Py_ssize_t row
    cdef Watch whole
    cdef Groups groups
    cdef list cache, changes

    cdef int observe(self, Event event, long long slice_id) except -1
    cdef int observe_outcome(self, int truth, int predicted, double time) except -1
    @cython.locals(row=Py_ssize_t, slice_id=cython.longlong, when=double)
    cdef list observe_run(self, const short[::1] truth, const short[::1] predicted, const long long[::1] slice_ids, const double[::1] times, double time)
    @cython.locals(index=int, size=Py_ssize_t, start=Py_ssize_t, stop=Py_ssize_t, trial=Py_ssize_t, count=Py_ssize_t, detector=Detector, rows='long long[::1]', hits='long long[::1]', is_sliced=bint, when=double)
    cdef int _take_trials(self, const short[::1] truth, const short[::1] predicted, const long long[::1] slice_ids, const double[::1] times, double time) except -1
    @cython.locals(index=int, hit=bint)
    cdef inline int _take(self, int truth, int predicted, long long slice_id, double time, int group, long long copies) except -1
    cdef inline int _take_trial(self, int index, bint hit, long long slice_id, double time, int group, long long copies) except -1
    cdef bint _has_warmed(self, double time) except -1
    @cython.locals(detector=Detector, own=Detector, watch=Watch, has_changed=bint)
    cdef int _test(self, int index, bint hit, long long slice_id, double time) except -1
    @cython.locals(onset=Onset, end=cython.longlong, trials=cython.longlong, misses=cython.longlong, has_changed=bint, hit=bint, tally=Tally)
    cdef int _test_shuffled(self, long long slice_id, int index, Detector detector, long long hits, long long left, list shares, double time) except -1
    @cython.locals(watch=Watch)
    cdef inline Watch _watch(self, long long slice_id)

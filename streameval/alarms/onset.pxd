cimport cython

from streameval.alarms.tolerance cimport with_worse_odds


@cython.final
cdef class Onset:
    cdef public long long trials, misses
    cdef double[3] thresholds, mark_times
    cdef long long[3] mark_trials, mark_misses
    cdef public double since, opened_at, reference
    cdef long long[2] before, after

    cdef int tune(self, double acceptable) except -1
    @cython.locals(k=int, trials=cython.longlong)
    cdef int consider_start(self, double time) except -1
    @cython.locals(trials=cython.longlong, misses=cython.longlong, fall_trials=cython.longlong, fallen=double)
    cdef int consider_end(self, double time) except -1
    cdef inline int _move(self, int k, double time) except -1


@cython.final
cdef class Tally:
    cdef double[2] counts, before, after
    cdef double[6] at_marks
    cdef long long seen

    cdef int add(self, Onset onset, bint hit) except -1
    @cython.locals(k=int, hits=cython.longlong, mark_hits=cython.longlong)
    cdef int add_share(self, Onset onset, long long trials, long long misses, double of_misses, double of_hits) except -1
    @cython.locals(k=int)
    cdef inline int _catch_up(self, Onset onset) except -1

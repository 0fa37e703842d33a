cimport cython
from libc cimport math

from streameval.alarms.cycles cimport Cycles
from streameval.alarms.onset cimport Onset
from streameval.alarms.tolerance cimport Tolerance, lower_bound, with_worse_odds

cdef double[6] SHIFTS, ODDS
cdef double CLOSING_ODDS, SUSPICION, DOUBT, LUCK


@cython.final
cdef class Detector:
    cdef readonly bint is_open, learning
    cdef readonly long long openings
    cdef readonly double reference, acceptable
    cdef readonly Onset onset
    cdef Tolerance tolerance
    cdef Cycles cycles
    cdef double run_length, limit, dispersion, recovery, recovery_hit, recovery_miss
    cdef double[6] statistics
    cdef double[12] factors
    cdef long long blocks, misses, squared_steps, block_size, block_misses, previous_misses
    cdef long long repeats, block_repeats, learnt_from
    cdef bint just_missed

    @cython.locals(evidence=double, k=int, miss=bint)
    cdef inline bint observe(self, bint hit, double time) except -1
    @cython.locals(trial=Py_ssize_t)
    cdef Py_ssize_t observe_until_change(self, long long[::1] rows, long long[::1] hits, Py_ssize_t start, Py_ssize_t stop, const double[::1] times, double time) except -1
    cdef bint _observe_open(self, bint hit, double time) except -1
    cdef int _open(self) except -1
    cdef int _start_block(self) except -1
    @cython.locals(step=cython.longlong)
    cdef int _end_block(self, double time) except -1
    cdef int _count_for_cycles(self, long long trials, long long misses, double time) except -1
    @cython.locals(evidence=double, k=int)
    cdef int _learn(self) except -1
    @cython.locals(lowest=double)
    cdef bint _is_known_within_tolerance(self) except -1
    @cython.locals(trials=cython.longlong, misses=cython.longlong)
    cdef int _learn_up_to_mark(self) except -1
    cdef int _learn_from(self, long long trials, long long misses) except -1
    @cython.locals(steps=cython.longlong, seen=double, miss_rate=double, correlation=double, dispersion=double, excess=double, errors=double)
    cdef double _dispersion(self) except -1
    @cython.locals(dispersion=double, expected=double, acceptable=double, unlucky=double)
    cdef int _tune(self) except -1
    @cython.locals(k=int, ratio=double, fallen=double, gain=double, loss=double, drifts=double, overshoot=double)
    cdef int _tune_opening(self, double null, double dispersion) except -1
    @cython.locals(degraded=double)
    cdef int _tune_closing(self, double reference, double dispersion) except -1

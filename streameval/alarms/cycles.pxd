cimport cython
from libc cimport math

from streameval.alarms.tolerance cimport with_worse_odds

cdef double HOUR, DAY, WEEK, TRIALS_PER_READING, TRIALS_PER_LEVEL, STANDARD_ERRORS
cdef double DEEPEST_DIP, DEEPEST_FALL


@cython.final
cdef class Cycles:
    cdef long long trials, misses
    cdef double level, judged_at
    cdef object times, trials_at, misses_at

    cdef bint is_due(self, double time) noexcept
    @cython.locals(lowest=double)
    cdef int advance(self, double time, double reference, double dispersion) except -1
    @cython.locals(last=Py_ssize_t)
    cdef _take_reading(self, double time)
    @cython.locals(back=int, count=int, first=int, last=int, start=int, end=int, then=double, reach=double, trials=double, all_trials=double, level=double, usual=double, depth=double)
    cdef double _recurring_dip(self, double time, double period, int periods, double lowest, double dispersion) except -1
    cdef int _reading(self, double time) except -1
    @cython.locals(trials=double, all_trials=double, usual=double, variance=double)
    cdef double _depth(self, int first, int last, int start, int end) except? -1
    cdef double _rate(self, int first, int last) except? -1
    cdef double _trials(self, int first, int last) except? -1
    cdef double _misses(self, int first, int last) except? -1

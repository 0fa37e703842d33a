cimport cython


@cython.final
cdef class Detector:
    cdef readonly bint is_open
    cdef readonly long long openings
    cdef readonly double reference
    cdef object tolerance
    cdef bint learning
    cdef double run_length, limit, recovery, recovery_hit, recovery_miss
    cdef double[::1] statistics, factors
    cdef long long blocks, misses, squared_steps, block_size, block_misses, previous_misses
    cdef long long repeats, block_repeats
    cdef bint just_missed

    @cython.locals(evidence=double, k=int)
    cdef bint observe(self, bint hit) except -1
    cdef _open(self)
    cdef _start_block(self)
    @cython.locals(k=int)
    cdef _restart(self)
    @cython.locals(step=cython.longlong)
    cdef _end_block(self)
    @cython.locals(evidence=double, k=int, lowest=double)
    cdef bint _should_hold_reference(self) except -1
    @cython.locals(steps=cython.longlong, seen=double, miss_rate=double, correlation=double, dispersion=double, excess=double)
    cdef double _dispersion(self) except -1
    @cython.locals(reference=double, null=double, dispersion=double, k=int, fallen=double, gain=double, loss=double, drifts=double, degraded=double)
    cdef _tune(self)
    cdef double _acceptable(self, double rate) except -1


cdef double _with_worse_odds(double rate, double factor) except -1
@cython.locals(spread=double)
cdef double _lower_bound(double rate, double n, double z) except -1

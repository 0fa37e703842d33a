cimport cython

from streameval cimport codes
from streameval.alarms.detector cimport Detector
from streameval.alarms.rules cimport Rule
from streameval.event cimport Event


@cython.final
cdef class Alarm:
    cdef object settings, report, reference
    cdef Rule rule
    cdef int classes, positive
    cdef public Alarm next
    cdef bint per_slice, warm
    cdef double warm_at
    cdef long long random
    cdef dict scopes, groups
    cdef list whole

    @cython.locals(index=int)
    cdef int observe(self, Event event, long long slice_id) except -1
    @cython.locals(warm=bint, hit=bint)
    cdef inline int _take(self, Event event, int index, long long slice_id) except -1
    cdef bint _has_warmed(self, double time) except -1
    @cython.locals(detector=Detector)
    cdef int _test(self, list detectors, long long slice_id, int index, bint hit, double time) except -1
    cdef _hold(self, group, slice_id, index, bint hit, copies)
    @cython.locals(hits=cython.longlong, left=cython.longlong, hit=bint)
    cpdef release(self, int group, double time)
    cdef list _detectors_of(self, slice_id)

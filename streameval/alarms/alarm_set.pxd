cimport cython

from streameval cimport codes
from streameval.alarms.sequential cimport SequentialTest
from streameval.event cimport Event


@cython.final
cdef class AlarmSet:
    cdef int classes, positive
    cdef object report, plan
    cdef readonly dict by_settings
    cdef readonly SequentialTest first

    cdef int observe(self, Event event, long long slice_id) except -1
    @cython.locals(test=SequentialTest, changes=list, row=Py_ssize_t, counted=Py_ssize_t)
    cpdef observe_run(self, const short[::1] truth, const short[::1] predicted, const long long[::1] slice_ids, const double[::1] times, double time, long long outcomes)

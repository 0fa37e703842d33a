cimport cython

from streameval.alarms.alarm cimport Alarm
from streameval.event cimport Event


@cython.final
cdef class AlarmSet:
    cdef int classes, positive
    cdef object report
    cdef readonly dict by_settings
    cdef readonly Alarm first

    cdef int observe(self, Event event, long long slice_id) except -1

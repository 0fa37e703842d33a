cimport cython
from libc cimport math

from streameval cimport codes
from streameval.event cimport Event
from streameval.feedback.cohorts cimport CohortTable


@cython.final
cdef class DelayTable:
    cdef readonly CohortTable table, hours
    cdef public double start
    cdef public int default_label
    cdef readonly double first_prediction
    cdef readonly double[::1] newest, came_late, came_on_time
    cdef int bins, bins_per_doubling

    cdef int note_prediction(self, double time) except -1
    @cython.locals(delay=double, index=int, column=Py_ssize_t)
    cdef int add(self, Event event, double label_time, int sign) except -1
    cdef int _note_arrival(self, int predicted, double time, double now) except -1

cimport cython

from streameval cimport codes
from streameval.counts.run cimport Run
from streameval.counts.scope cimport Scope
from streameval.event cimport Event, new_event

@cython.final
cdef class Calendar:
    cdef Scope whole
    cdef Py_ssize_t classes, cells
    cdef dict days
    cdef object today, base
    cdef readonly double since
    cdef public double timeout
    cdef double start, end, last_start, last_end
    cdef double[::1] elsewhere, last_row

    @cython.locals(time=double)
    cdef int take(self, Event event) except -1
    cdef int _place(self, Event event, double time) except -1
    @cython.locals(event=Event, row=Py_ssize_t)
    cdef int take_run(self, Run run, double first, double last) except -1
    cdef inline int _add(self, double[::1] row, Event event) except -1
    cdef inline int _add_outcome(self, double[::1] row, int truth, Event event, int sign) except -1
    cdef inline int _add_cell(self, double[::1] row, Py_ssize_t cell, Event event, int sign) except -1

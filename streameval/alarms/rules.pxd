from streameval cimport codes
from streameval.event cimport Event


cdef class Rule:
    cdef int tested_class(self, Event event) except -2
    cdef bint is_hit(self, Event event) except -1


cdef class RecallRule(Rule):
    cdef int tested_class(self, Event event) except -2
    cdef bint is_hit(self, Event event) except -1

cimport cython

from streameval cimport codes
from streameval.runtime cimport native


@cython.final
cdef class ClassIndex:
    cdef readonly tuple classes
    cdef object first, second, numpy_int, numpy_bool, numpy_str
    cdef int of_true, of_false
    cdef bint two_texts
    cdef dict indexes, tables

    @cython.locals(index=int)
    cdef int find(self, value, str role) except -2
    @cython.locals(table=dict, kind=object)
    cdef int known(self, value) except -2
    cdef int _learn(self, value, str role) except -2

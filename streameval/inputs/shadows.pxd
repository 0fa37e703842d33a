cimport cython

from streameval cimport codes
from streameval.event cimport SliceKey
from streameval.inputs.classes cimport ClassIndex


@cython.final
cdef class ShadowEncoder:
    cdef readonly object name
    cdef ClassIndex classes
    cdef int positive
    cdef Py_ssize_t room
    cdef dict known
    cdef tuple unsliced

    @cython.locals(index=int)
    cdef SliceKey carrier(self, SliceKey key, shadow)
    cdef int _class_index(self, shadow) except -2
    @cython.locals(pair=tuple)
    cdef tuple _carriers(self, SliceKey key)

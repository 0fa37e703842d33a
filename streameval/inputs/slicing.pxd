cimport cython

from streameval cimport codes
from streameval.event cimport SliceKey
from streameval.inputs.scalars cimport slice_text


@cython.final
cdef class Slicer:
    cdef readonly tuple names
    cdef Py_ssize_t room
    cdef dict keys

    @cython.locals(texts=tuple, key=SliceKey)
    cpdef SliceKey key(self, values)

cimport cython

from streameval cimport codes


@cython.final
cdef class Groups:
    cdef dict held

    @cython.locals(held=dict)
    cpdef hold(self, group, slice_id, index, bint hit, copies)

cimport cython

from streameval cimport codes


@cython.final
cdef class Groups:
    cdef dict held, times, dated

    @cython.locals(held=dict)
    cpdef hold(self, group, slice_id, index, bint hit, copies, double time)
    @cython.locals(held=dict)
    cdef dict _open(self, group)

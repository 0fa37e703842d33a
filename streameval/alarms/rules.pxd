cimport cython

from streameval cimport codes


@cython.final
cdef class Rule:
    cdef readonly bint needs_labels, among_predicted

    cpdef int tested_class(self, int truth, int predicted) noexcept
    @cython.locals(count=Py_ssize_t, row=Py_ssize_t, tested='const short[::1]', other='const short[::1]')
    cdef Py_ssize_t select(self, int index, const short[::1] truth, const short[::1] predicted, Py_ssize_t start, Py_ssize_t stop, long long[::1] rows, long long[::1] hits) except -1

cimport cython

from streameval cimport codes
from streameval.runtime cimport native

@cython.locals(value=double)
cpdef double score_value(score) except? -1


@cython.final
cdef class Scorer:
    cdef double threshold
    cdef bint calibrated
    cdef double[::1] edges, probabilities
    cdef short[::1] first_bins

    @cython.locals(slot=cython.longlong, index=int, probability=double, low=double, high=double, share=double, fixed_point=cython.longlong)
    cdef long long pack(self, double score) noexcept

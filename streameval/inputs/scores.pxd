cimport cython

from streameval cimport codes
from streameval.runtime cimport native

@cython.locals(value=double)
cdef double _checked(score) except? -1

cpdef double tidied(double score) noexcept


@cython.final
cdef class Scorer:
    cdef double threshold, threshold32, threshold16
    cdef object float32, float16
    cdef float[::1] hundredths32
    cdef bint calibrated
    cdef double[::1] edges, probabilities
    cdef short[::1] first_bins

    cpdef double read(self, score) except? -1
    @cython.locals(widened=double, nearest=int)
    cdef double from_float32(self, double score) noexcept
    cdef double from_float16(self, double score) noexcept
    @cython.locals(is_half=bint, values="double[::1]", row=Py_ssize_t, score=double)
    cpdef widened(self, scores)

    @cython.locals(slot=cython.longlong, index=int, probability=double, low=double, high=double, share=double, fixed_point=cython.longlong)
    cdef long long pack(self, double score) noexcept

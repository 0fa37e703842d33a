cimport cython
from libc.stdint cimport int64_t

from streameval cimport codes

cdef double EXACT_IN_A_FLOAT

@cython.locals(is_plain=bint, value=double)
cpdef int64_t amount_units(amount, double limit) except -2

cpdef long long rounded(double value) noexcept

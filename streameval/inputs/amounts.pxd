cimport cython
from libc.stdint cimport int64_t

from streameval cimport codes

@cython.locals(units=cython.longlong, value=double)
cpdef int64_t amount_units(amount, double limit) except -2

@cython.locals(value=double)
cpdef long long ordinary_units(amount) noexcept
cpdef bint is_exact_in_a_float(double value) noexcept
cpdef long long rounded(double value) noexcept

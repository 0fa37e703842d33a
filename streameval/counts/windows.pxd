cimport cython

from streameval cimport codes
from streameval.runtime.clock cimport Clock


cdef long long LOW_BITS, LOW_MASK


@cython.final
cdef class Totals:
    cdef Py_ssize_t code_count
    cdef bint has_amounts
    cdef readonly long long[::1] cells

    @cython.locals(at=Py_ssize_t)
    cdef void add(self, int code, long long weight, long long copies) noexcept


@cython.final
cdef class CountWindow:
    cdef long long size, head, tail, end, blanks, word_count, oldest_amount
    cdef CountWindow next
    cdef int code_count, code_bits, bits
    cdef unsigned long long code_mask, entry_mask
    cdef bint has_probabilities, has_amounts
    cdef unsigned long long[::1] words
    cdef long long[::1] cells, amounts

    @cython.locals(entry=cython.ulonglong, evicted=cython.ulonglong, head=cython.longlong, tail=cython.longlong, at=Py_ssize_t)
    cdef void add(self, int code, long long weight) noexcept
    @cython.locals(low=cython.longlong)
    cdef inline void _add_amount(self, int code, long long amount) noexcept
    @cython.locals(full=cython.ulonglong, carry=cython.ulonglong, low=cython.ulonglong, ring=cython.ulonglong[::1], i=Py_ssize_t, last=Py_ssize_t, head=Py_ssize_t, tail=Py_ssize_t, head_shift=int, tail_shift=int)
    cdef _swap_words(self, unsigned long long[::1] words, unsigned long long[::1] evicted)
    @cython.locals(cell=Py_ssize_t)
    cdef copy_into(self, long long[::1] cells)


@cython.final
cdef class TimeWindow:
    cdef double span, rate, start
    cdef TimeWindow next
    cdef Clock clock
    cdef bint has_amounts
    cdef Py_ssize_t code_count, width, offset
    cdef long long[::1] cells
    cdef dict offsets
    cdef list free, buckets

    @cython.locals(position=double, at=Py_ssize_t)
    cdef int add(self, int code, long long weight, long long copies, double time) except -1
    cdef bint _select(self, bucket) except -1
    cdef _oldest(self)
    cdef Py_ssize_t _offset_of(self, bucket) except -1
    cdef _grow(self)
    @cython.locals(offset=Py_ssize_t, present=Py_ssize_t, cell=Py_ssize_t)
    cdef _slide(self)
    @cython.locals(offset=Py_ssize_t, cell=Py_ssize_t)
    cdef _drop(self, bucket)
    @cython.locals(offset=Py_ssize_t, cell=Py_ssize_t)
    cdef copy_into(self, long long[::1] cells)

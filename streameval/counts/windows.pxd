cimport cython

from streameval cimport codes
from streameval.counts.run cimport Run
from streameval.runtime.clock cimport Clock


cdef long long LOW_BITS, LOW_MASK, SLOT_MASK

@cython.locals(whole=cython.longlong)
cdef long long _floor(double position) noexcept


@cython.final
cdef class Totals:
    cdef Py_ssize_t code_count
    cdef bint is_weighted, has_amounts
    cdef readonly long long[::1] cells

    @cython.locals(at=Py_ssize_t)
    cdef void add_weight(self, int code, long long weight) noexcept
    @cython.locals(row=Py_ssize_t, code=int, row_codes="int[::1]", cells="long long[::1]")
    cdef void add_rows(self, Run run, Py_ssize_t start, Py_ssize_t stop) noexcept


@cython.final
cdef class CountWindow:
    cdef long long size, head, tail, end, blanks, word_count, oldest_amount
    cdef CountWindow next
    cdef int code_count, code_bits, bits
    cdef unsigned long long code_mask, entry_mask
    cdef bint is_weighted, has_amounts
    cdef unsigned long long[::1] words
    cdef long long[::1] cells, amounts

    cdef void add(self, int code, long long weight) noexcept
    @cython.locals(first=Py_ssize_t, wanted=cython.longlong, row=Py_ssize_t, code=int)
    cdef void add_rows(self, Run run, Py_ssize_t start, Py_ssize_t stop) noexcept
    @cython.locals(evicted=cython.ulonglong, head=cython.longlong, tail=cython.longlong)
    cdef inline unsigned long long _push(self, int code, unsigned long long entry) noexcept
    @cython.locals(evicted=cython.ulonglong, at=Py_ssize_t)
    cdef void _push_weighted(self, int code, long long weight) noexcept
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
    cdef bint is_weighted, has_amounts, has_slots
    cdef Py_ssize_t code_count, width, offset
    cdef long long[::1] cells, slots
    cdef dict offsets
    cdef list free, buckets

    @cython.locals(position=double, is_current=bint, offset=Py_ssize_t)
    cdef int add(self, int code, long long weight, long long copies, double time) except -1
    @cython.locals(row=Py_ssize_t, code=int, time=double, offset=Py_ssize_t)
    cdef int add_rows(self, Run run, Py_ssize_t start, Py_ssize_t stop) except -1
    @cython.locals(rate=double, bucket=double, end=Py_ssize_t)
    cdef Py_ssize_t end_of_bucket(self, const double[::1] times, Py_ssize_t start, Py_ssize_t stop) noexcept
    @cython.locals(at=Py_ssize_t)
    cdef inline void _put(self, Py_ssize_t cell, long long weight, long long copies) noexcept
    @cython.locals(slot=Py_ssize_t)
    cdef inline Py_ssize_t _find(self, long long bucket) except -2
    @cython.locals(slot=Py_ssize_t)
    cdef Py_ssize_t _look_up(self, long long bucket) except -2
    cdef _make_slots(self)
    cdef long long _oldest(self) noexcept
    cdef Py_ssize_t _offset_of(self, bucket) except -1
    cdef _grow(self)
    @cython.locals(offset=Py_ssize_t, present=Py_ssize_t, cell=Py_ssize_t)
    cdef _slide(self)
    @cython.locals(offset=Py_ssize_t, cell=Py_ssize_t)
    cdef _drop(self, long long bucket)
    @cython.locals(offset=Py_ssize_t, cell=Py_ssize_t)
    cdef copy_into(self, long long[::1] cells)

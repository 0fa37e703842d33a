cimport cython

ctypedef unsigned long long word_t

@cython.locals(low_bits=cython.uint, four=cython.uint, i=Py_ssize_t)
cdef _pack_fours(const unsigned int[::1] truth, const unsigned int[::1] predicted, unsigned char[::1] packed)

@cython.locals(start=Py_ssize_t, i=Py_ssize_t, truth_sums=word_t, call_sums=word_t, both_sums=word_t, truths=cython.longlong, calls=cython.longlong, both=cython.longlong)
cpdef list count_pairs(const word_t[::1] words)

@cython.locals(every_fourth=word_t, nibbles=word_t)
cdef word_t _low_bits_by_byte(word_t word) noexcept

@cython.locals(total=word_t, byte=int)
cdef word_t _sum_of_bytes(word_t word) noexcept

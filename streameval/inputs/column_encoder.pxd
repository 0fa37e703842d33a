cimport cython

from streameval cimport codes
from streameval.inputs.amounts cimport is_exact_in_a_float, rounded
from streameval.inputs.columns cimport stretch
from streameval.inputs.encoder cimport Encoder
from streameval.inputs.scalars cimport event_time, slice_text
from streameval.inputs.scores cimport Scorer, tidied


@cython.final
cdef class ColumnEncoder:
    cdef Encoder encoder
    cdef Py_ssize_t size

    @cython.locals(indexes="short[::1]", values=list, start=Py_ssize_t, row=Py_ssize_t)
    cpdef classes(self, column, str role)
    @cython.locals(values=list, scores="double[::1]", start=Py_ssize_t, row=Py_ssize_t)
    cdef _read_scores(self, column)
    @cython.locals(packed="long long[::1]", values="double[::1]", scorer=Scorer, size=Py_ssize_t, row=Py_ssize_t, value=double)
    cpdef with_packed_scores(self, columns)
    @cython.locals(units="long long[::1]", numbers="const double[::1]", encoder=Encoder, values=list, start=Py_ssize_t, row=Py_ssize_t, value=double)
    cpdef amounts(self, column)
    @cython.locals(seconds="double[::1]", values=list, start=Py_ssize_t, row=Py_ssize_t)
    cpdef tuple times(self, column, double now)
    @cython.locals(known=dict, positions="int[::1]", values=list, start=Py_ssize_t, row=Py_ssize_t)
    cdef tuple _slice_texts(self, column)
    cdef list _values(self, column, Py_ssize_t start)


cpdef int _position_of(dict known, value) except -1

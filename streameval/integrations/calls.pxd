cimport cython

from streameval cimport codes
from streameval.integrations.rows cimport RowReader
from streameval.recording.single cimport Recorder


@cython.final
cdef class CallRecorder:
    cdef RowReader reader
    cdef Recorder recorder
    cdef object target, extract, warnings, arguments
    cdef bint is_batch, has_recorded

    @cython.locals(row=tuple)
    cpdef record(self, result, tuple tags, tuple arguments)
    @cython.locals(is_plain=bint, recorder=Recorder, kind=int)
    cdef _record_row(self, y_pred, score, tuple tags)


@cython.final
cdef class RecordedMethod:
    cdef object name, wrap

    @cython.locals(wrappers=dict, known=tuple)
    cpdef of(self, proxy)


cdef bint _is_one(value) except -1
cdef bint _is_list_of_one(values) except -1

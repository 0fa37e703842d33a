cimport cython

from streameval cimport codes
from streameval.counts.run cimport Run
from streameval.event cimport Event, SliceKey, new_event
from streameval.inputs.columns cimport as_column, as_times, stretch
from streameval.inputs.encoder cimport Encoder
from streameval.inputs.scalars cimport event_time, id_text, slice_text
from streameval.inputs.slicing cimport Slicer


@cython.final
cdef class Batch:
    cdef Encoder encoder
    cdef Event common
    cdef readonly Py_ssize_t size
    cdef list named, by, keys, encoded
    cdef readonly dict refused
    cdef object ids, truth, predicted, scores, amounts, times, columns, shadows
    cdef readonly object shadow_classes

    @cython.locals(kind=int, needs_truth=bint, time=double)
    cdef read(self, ids, y_true, y_pred, score, amount, timestamp, by)
    cdef read_shadows(self, shadow)
    cdef _column(self, values, str name, bint is_required)
    @cython.locals(slicer=Slicer, given=list, index=Py_ssize_t, columns_before=Py_ssize_t)
    cdef _read_slices(self, by)
    @cython.locals(ids=list, truth=list, predicted=list, scores=list, amounts=list, times=list, shadows=list, by=list, events=list, common=Event, event=Event, row=Py_ssize_t)
    cdef list one_by_one(self, Py_ssize_t start, Py_ssize_t stop)
    @cython.locals(narrow=list)
    cdef list _score_rows(self, Py_ssize_t start, Py_ssize_t stop)
    cdef encode_columns(self)
    @cython.locals(common=Event)
    cdef _encode(self)
    @cython.locals(ids=list)
    cdef _check_ids(self)
    @cython.locals(kind=int, events=list, event=Event, row=Py_ssize_t)
    cdef list _events_of(self, Run run, list ids)


cdef bint _is_single(value) except -1
cdef list _rows(column, Py_ssize_t start, Py_ssize_t stop)
cdef _at(list values, Py_ssize_t row)

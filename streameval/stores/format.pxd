cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey, new_event
from streameval.join.entries cimport Entry

cdef Py_ssize_t _KIND, _TRUTH, _PREDICTED, _GROUP, _SCORE, _SLICE, _TIME, _RECORDED_OR_DELAY

@cython.locals(event=Event, at=Py_ssize_t, width=Py_ssize_t, is_match=bint, shorts=cython.short[::1], longs=cython.longlong[::1], doubles=cython.double[::1])
cpdef bytes pack_events(list events)

@cython.locals(event=Event, events=list, at=Py_ssize_t, width=Py_ssize_t, time=double, shorts=cython.short[::1], longs=cython.longlong[::1], doubles=cython.double[::1])
cpdef list unpack_events(bytes rows, int classes, dict slices)

@cython.locals(event=Event)
cpdef check_events(list events, int classes)

cdef SliceKey _slice_key(dict slices, slice_id)

@cython.locals(event=Event, values=dict)
cpdef dict slice_values(list events)

@cython.locals(event=Event, key=bytes, keys=list)
cpdef bytes pack_ids(list events)

@cython.locals(event=Event, text=str, at=Py_ssize_t, size=Py_ssize_t)
cpdef attach_keys(list events, bytes keys)

cpdef bytes pack_sqlite_row(Entry entry)

@cython.locals(entry=Entry, row=tuple, entries=list)
cpdef list unpack_sqlite_rows(bytes rows)

cimport cython

from streameval cimport codes
from streameval.event cimport Event, SliceKey, new_event
from streameval.join cimport codes as marks
from streameval.join.entries cimport DetailedEntry, Entry

cdef Py_ssize_t _KIND, _TRUTH, _PREDICTED, _GROUP, _SCORE, _SLICE, _TIME, _RECORDED_OR_DELAY
cdef Py_ssize_t _FLAGS, _LEVEL, _PREVIOUS, _HAS_ID, _AMOUNT, _PREDICTED_AT, _PREVIOUS_TIME, _DELAY

@cython.locals(event=Event, version=int)
cpdef version_needed(list events, command)

@cython.locals(event=Event, at=Py_ssize_t, width=Py_ssize_t, has_delay=bint, shorts=cython.short[::1], longs=cython.longlong[::1], doubles=cython.double[::1])
cpdef bytes pack_events(list events, int version)

@cython.locals(event=Event, events=list, unused_ids=list, at=Py_ssize_t, width=Py_ssize_t, time=double, shorts=cython.short[::1], longs=cython.longlong[::1], doubles=cython.double[::1])
cpdef list unpack_events(bytes rows, int version, int classes, dict slices, list ids)

cdef bint _is_example(Event event) noexcept

@cython.locals(event=Event, ids=list)
cdef list _ids_of(list events, int first_kind, int last_kind)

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
cpdef list unpack_sqlite_rows(bytes rows, list details)

@cython.locals(details=DetailedEntry, flags=int, parts=bytes)
cpdef bytes pack_details(Entry entry)

@cython.locals(flags=int, at=Py_ssize_t, size=Py_ssize_t)
cdef _unpack_details(DetailedEntry entry, bytes data)

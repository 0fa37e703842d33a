cimport cython

from streameval cimport codes
from streameval.join.join cimport Join
from streameval.join.entries cimport Entry, Queue
from streameval.stores.format cimport pack_sqlite_row, unpack_sqlite_rows


@cython.final
cdef class JoinRows:
    cdef Join join
    cdef list queues, loaded, places, states

    @cython.locals(shard=dict, number=cython.longlong, entry=Entry, earlier=Entry, queue=Queue)
    cdef _load(self, list entries, bint queued)
    @cython.locals(entry=Entry, queue=Queue, state=int, number=object)
    cpdef changes(self, ticket)

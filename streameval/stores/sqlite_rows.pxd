cimport cython

from streameval cimport codes
from streameval.join.join cimport Join
from streameval.join.entries cimport Entry, Queue
from streameval.stores.format cimport pack_details, pack_sqlite_row


@cython.final
cdef class JoinRows:
    cdef Join join
    cdef list queues, loaded, places, states

    @cython.locals(shard=dict, number=cython.longlong, entry=Entry, earlier=Entry, queue=Queue)
    cdef _load(self, list entries, bint queued)
    @cython.locals(entry=Entry, queue=Queue, state=int, stays=bint, number=object)
    cpdef changes(self, ticket)

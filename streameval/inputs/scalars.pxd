cimport cython

from streameval cimport codes
from streameval.runtime.clock cimport is_time

@cython.locals(text=str)
cpdef str id_text(value)

@cython.locals(text=str)
cpdef str slice_text(value)

cdef str _plain_text(value)

@cython.locals(seconds=double)
cpdef double event_time(timestamp, double now) except? -1

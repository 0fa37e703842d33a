cimport cython

from streameval.inputs.scores cimport Scorer

cdef object ARRAY, FLOAT32, FLOAT64
cdef double SUM_TOLERANCE


@cython.final
cdef class RowReader:
    cdef readonly bint is_binary, gives_classes, gives_logits, is_predict_proba
    cdef readonly object settings
    cdef object model, warn, positive
    cdef Scorer scorer
    cdef tuple last_classes, layout

    @cython.locals(kind=object, shape=tuple)
    cdef tuple read(self, result)
    cdef tuple _scalar(self, value)
    cpdef bint is_class(self, value) except -1
    cpdef int sign(self) except 0
    @cython.locals(classes=list, best=Py_ssize_t, column=Py_ssize_t, top=double, total=double, value=double)
    cdef tuple _distribution(self, list values, bint is_float32)
    cpdef list model_classes(self, result)
    cpdef positive_column(self, list classes)
    cpdef check_sum(self, double total)
    cpdef tuple mapping(self, by_class)


cpdef bint is_label(value) except -1
cdef tuple _likeliest(by_class, settings)
@cython.locals(weights=list)
cdef list _softmax(list logits)

cpdef as_column(values, str name)
cpdef as_times(values)
cpdef list stretch(column, Py_ssize_t start, Py_ssize_t stop)

cdef extern from *:
    """
    #include <string.h>
    #include <time.h>
    #include <pythread.h>

    #ifdef Py_GIL_DISABLED
    #define STREAMEVAL_HOLDS_GIL 0
    #else
    #define STREAMEVAL_HOLDS_GIL 1
    #endif

    #if defined(__x86_64__) && defined(__linux__) && __GNUC__ >= 11
    #define streameval_thread_id() ((size_t) __builtin_thread_pointer())  /* not even a call */
    #else
    #define streameval_thread_id() ((size_t) PyThread_get_thread_ident())
    #endif

    static CYTHON_INLINE int streameval_same_text(PyObject *a, PyObject *b) {
        Py_ssize_t length = PyUnicode_GET_LENGTH(a);
        return length == PyUnicode_GET_LENGTH(b) && PyUnicode_KIND(a) == PyUnicode_KIND(b)
            && !memcmp(PyUnicode_DATA(a), PyUnicode_DATA(b), length * PyUnicode_KIND(a));
    }

    static CYTHON_INLINE long long streameval_float_bits(double value) {
        long long bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }

    static CYTHON_INLINE double streameval_system_time(void) {
        struct timespec now;
    #ifdef CLOCK_REALTIME_COARSE
        clock_gettime(CLOCK_REALTIME_COARSE, &now);  /* a few ms behind, and far cheaper */
    #else
        timespec_get(&now, TIME_UTC);
    #endif
        return now.tv_sec + now.tv_nsec * 1e-9;
    }
    """
    const bint COMPILED "1"
    const bint HOLDS_GIL "STREAMEVAL_HOLDS_GIL"
    double system_time "streameval_system_time"() noexcept
    size_t thread_id "streameval_thread_id"() noexcept
    bint same_text "streameval_same_text"(object a, object b) noexcept
    long long float_bits "streameval_float_bits"(double value) noexcept
    int check_signals "PyErr_CheckSignals"() except -1
    object as_index "PyNumber_Index"(object value)

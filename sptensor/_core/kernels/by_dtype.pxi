# Dispatch on the dtype. Included by a module that defines `kernel(number* tag, job, task)`
# and a job class `Work`. If `kernel` skips some dtypes, the entry must refuse them.

from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from sptensor._core cimport dtypes, elements


cdef void kernel_for(dtypes.Code code, Work job, Py_ssize_t task) noexcept nogil:
    if code == dtypes.BOOL:
        kernel(<elements.boolean*>NULL, job, task)
    elif code == dtypes.UINT8:
        kernel(<uint8_t*>NULL, job, task)
    elif code == dtypes.UINT16:
        kernel(<uint16_t*>NULL, job, task)
    elif code == dtypes.UINT32:
        kernel(<uint32_t*>NULL, job, task)
    elif code == dtypes.UINT64:
        kernel(<uint64_t*>NULL, job, task)
    elif code == dtypes.INT8:
        kernel(<int8_t*>NULL, job, task)
    elif code == dtypes.INT16:
        kernel(<int16_t*>NULL, job, task)
    elif code == dtypes.INT32:
        kernel(<int32_t*>NULL, job, task)
    elif code == dtypes.INT64:
        kernel(<int64_t*>NULL, job, task)
    elif code == dtypes.FLOAT16:
        kernel(<elements.float16*>NULL, job, task)
    elif code == dtypes.BFLOAT16:
        kernel(<elements.bfloat16*>NULL, job, task)
    elif code == dtypes.FLOAT32:
        kernel(<float*>NULL, job, task)
    elif code == dtypes.FLOAT64:
        kernel(<double*>NULL, job, task)
    elif code == dtypes.COMPLEX32:
        kernel(<elements.complex32*>NULL, job, task)
    elif code == dtypes.COMPLEX64:
        kernel(<elements.complex64*>NULL, job, task)
    elif code == dtypes.COMPLEX128:
        kernel(<elements.complex128*>NULL, job, task)

"""NumPy's own element-wise loops, called by kernels on any thread.

One kernel then serves every ufunc and dtype, and gives NumPy's bits.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from sptensor._core.buffers cimport Indices, as_indices, bytes_of, index_t
from sptensor._core.threads cimport Job, share, task_count

import numpy as np


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        int nin, nargs, ntypes
        void** functions
        void** data
        const char* types


cdef extern from "<cfenv>" nogil:
    enum:
        FE_DIVBYZERO
        FE_INVALID
        FE_OVERFLOW
    int feclearexcept(int flags)
    int fetestexcept(int flags)


cnp.import_array()

cdef enum:
    BLOCK = 1024


@cython.final
cdef class Loop:
    """A loop with one or two inputs. `dtypes` are theirs and then the result's."""

    cdef void call(
        self, char* out, Py_ssize_t size, const char* x, Py_ssize_t x_step, const char* y,
        Py_ssize_t y_step, Py_ssize_t count,
    ) noexcept nogil:
        cdef char* arrays[3]
        cdef npy_intp steps[3]
        cdef npy_intp length = count
        arrays[0], arrays[1], arrays[self.inputs] = <char*>x, <char*>y, out
        steps[0], steps[1], steps[self.inputs] = x_step, y_step, size
        self.function(arrays, &length, steps, self.data)


def loop_for(ufunc, tuple dtypes):
    """Return the loop of one of NumPy's ufuncs for just these dtypes, or None."""
    cdef PyUFuncObject* table = <PyUFuncObject*><cnp.ufunc?>ufunc
    cdef Loop loop
    cdef int row, k
    # Integer powers raise from inside the loop, which only the caller's thread may do.
    if ufunc is np.power and dtypes[0].kind in "iu":
        return None
    if table.nin > 2 or table.nargs != table.nin + 1 or table.nargs != len(dtypes):
        return None
    for row in range(table.ntypes if table.functions != NULL else 0):
        numbers = [table.types[row * table.nargs + k] for k in range(table.nargs)]
        if numbers == [dtype.num for dtype in dtypes] and table.functions[row] != NULL:
            loop = Loop.__new__(Loop)
            loop.function = <Function>table.functions[row]
            loop.data = table.data[row] if table.data != NULL else NULL
            loop.inputs = table.nin
            loop.dtypes = dtypes
            return loop
    return None


cdef inline void fetch(
    char* out, const char* items, const index_t* picks, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        memcpy(out + k * size, items + picks[k] * size, size)


cdef void fetch_by_size(
    char* out, const char* items, const index_t* picks, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    if size == 4:
        fetch(out, items, picks, count, 4)
    elif size == 8:
        fetch(out, items, picks, count, 8)
    else:
        fetch(out, items, picks, count, size)


cdef class Work(Job):
    cdef Loop loop
    cdef char* out
    cdef const char* inputs[2]
    cdef Py_ssize_t steps[2]
    cdef Indices picks
    cdef Py_ssize_t size, length, tasks
    cdef bint flagged

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef uint64_t fetched[2 * BLOCK]
        cdef Py_ssize_t blocks = (self.length + BLOCK - 1) // BLOCK, block, start, count
        cdef const char* y = <char*>fetched
        cdef char* room = <char*>fetched
        feclearexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW)
        # Whole blocks, so that an element's place in NumPy's vectors does not depend on threads.
        for block in range(share(blocks, task, self.tasks), share(blocks, task + 1, self.tasks)):
            start = block * BLOCK
            count = min(<Py_ssize_t>BLOCK, self.length - start)
            if not self.picks.given:
                y = self.inputs[1] + start * self.steps[1]
            elif self.picks.is_wide:
                fetch_by_size(room, self.inputs[1], &self.picks.wide[start], count, self.steps[1])
            else:
                fetch_by_size(room, self.inputs[1], &self.picks.narrow[start], count, self.steps[1])
            self.loop.call(
                self.out + start * self.size, self.size, self.inputs[0] + start * self.steps[0],
                self.steps[0], y, self.steps[1], count,
            )
        if fetestexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW):
            self.flagged = True


def apply(Loop loop not None, out, inputs, picks=None):
    """out[:] = loop(*inputs), or with `picks`, loop(inputs[0], inputs[1][picks])

    All are plain and have the loop's dtypes, and an input of no axes is repeated. Returns False
    if NumPy might have had a floating-point warning to give.
    """
    cdef Work job = Work.__new__(Work)
    cdef int k
    job.loop = loop
    job.out = bytes_of(out)
    job.size = out.itemsize
    job.length = out.size
    job.picks = as_indices(picks)
    for k, array in enumerate(inputs):
        job.inputs[k] = bytes_of(array)
        job.steps[k] = array.itemsize if array.ndim else 0
    job.tasks = task_count(0.8 * job.length)
    job.run(job.tasks)
    return not job.flagged

"""NumPy's own element-wise loops, called by kernels on any thread.

One kernel then serves every ufunc and dtype, and gives NumPy's bits.

The loops come from the table of legacy loops in the public struct `PyUFuncObject`. Calling the
ufunc itself needs the GIL for each block, and NumPy's only other way to get a loop,
`ufunc._get_strided_loop`, is private and declared unstable. NumPy may move a loop out of the table.
`find_loop` then returns None and its callers call the ufunc on whole arrays, which gives the same
results more slowly. tests/core/test_numpy_loops.py fails if that happens, and tests the fallback.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic

from sptensor._core.buffers cimport (
    ANY, Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in,
    optional_indices, require, take_items,
)
from sptensor._core.dtypes cimport code_of
from sptensor._core.runtime.threads cimport Job, share, should_stop, task_count, workers
from sptensor._core.tuning cimport ufunc_ns, ufunc_reduce_ns

import numpy as np


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        int nin, nargs, ntypes
        void** functions
        void** data
        const char* types

    enum:
        NPY_FPE_DIVIDEBYZERO
        NPY_FPE_INVALID
        NPY_FPE_OVERFLOW
        NPY_FPE_UNDERFLOW
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors) except -1


cdef extern from "<cfenv>" nogil:
    enum:
        FE_ALL_EXCEPT
        FE_DIVBYZERO
        FE_INVALID
        FE_OVERFLOW
        FE_UNDERFLOW
    int feclearexcept(int flags)
    int fetestexcept(int flags)


cnp.import_array()
cnp.import_umath()

cdef enum:
    BLOCK = 1024  # The elements in one call of a loop.
    OVERRUN = 16  # `repeat` may write this many items past the end of a run.
    REDUCE_BLOCK = 1 << 15


@cython.final
cdef class Loop:
    """A loop with one or two inputs. `dtypes` are those of the inputs and then the output."""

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


def find_loop(ufunc, tuple dtypes):
    """Return the loop of one of NumPy's ufuncs for exactly these dtypes, or None."""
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
            loop.name = ufunc.__name__.encode()
            return loop
    return None


cdef inline void repeat(
    char* out, const char* items, Indices runs, Py_ssize_t run, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t size,
) noexcept nogil:
    """out[:] = np.repeat(items, np.diff(runs))[start:stop], where `start` lies in run `run`"""
    cdef uint64_t item[2]
    cdef Py_ssize_t done = 0, end, k
    while start + done < stop:
        end = min(runs.at(run + 1), stop) - start
        memcpy(item, items + run * size, size)
        # Overrunning a short run avoids a mispredicted branch. Later runs overwrite it.
        for k in range(OVERRUN):
            memcpy(out + (done + k) * size, item, size)
        for k in range(done + OVERRUN, end):
            memcpy(out + k * size, item, size)
        done = end
        run += 1


cdef class Apply(Job):
    cdef Loop loop
    cdef char* out
    cdef const char* inputs[2]
    cdef Py_ssize_t steps[2]
    cdef Indices indices, runs
    cdef Py_ssize_t size, length, tasks
    cdef atomic[int] flags

    cdef const char* second_input(
        self, char* buffer, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t size = self.steps[1], run
        if self.runs.given:
            run = self.runs.first_at_least(start + 1, 0, self.runs.length) - 1
            if size == 4:
                repeat(buffer, self.inputs[1], self.runs, run, start, stop, 4)
            elif size == 8:
                repeat(buffer, self.inputs[1], self.runs, run, start, stop, 8)
            else:
                repeat(buffer, self.inputs[1], self.runs, run, start, stop, size)
        elif not self.indices.given:
            return self.inputs[1] + start * size
        elif self.indices.is_wide:
            take_items(buffer, self.inputs[1], &self.indices.wide[start], stop - start, size)
        else:
            take_items(buffer, self.inputs[1], &self.indices.narrow[start], stop - start, size)
        return buffer

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef uint64_t buffer[2 * (BLOCK + OVERRUN)]
        cdef Py_ssize_t blocks = (self.length + BLOCK - 1) // BLOCK, block, start, stop, steps = 0
        feclearexcept(FE_ALL_EXCEPT)
        # Whole blocks, since NumPy's SIMD body and scalar tail may round an element differently.
        for block in range(share(blocks, task, self.tasks), share(blocks, task + 1, self.tasks)):
            if should_stop(self, &steps, BLOCK):
                break
            start = block * BLOCK
            stop = min(start + BLOCK, self.length)
            self.loop.call(
                self.out + start * self.size, self.size, self.inputs[0] + start * self.steps[0],
                self.steps[0], self.second_input(<char*>buffer, start, stop), self.steps[1],
                stop - start,
            )
        self.flags.fetch_or(fetestexcept(FE_ALL_EXCEPT))


def apply(Loop loop not None, out, inputs, indices=None, runs=None):
    """out[:] = loop(*inputs), with the warnings that NumPy would give

    All arrays are aligned and have the loop's dtypes. An input is contiguous, a strided vector, or
    0-d and broadcast. With `indices`, the second input y stands for y[indices], and with `runs` for
    np.repeat(y, np.diff(runs)).
    """
    cdef Apply job = Apply.__new__(Apply)
    cdef int k, code, flags
    job.loop = loop
    job.out = bytes_to_fill(out, code_of(loop.dtypes[loop.inputs]))
    job.size = out.itemsize
    job.length = out.size
    job.indices = optional_indices(indices, job.length)
    job.runs = as_indices(None) if runs is None else as_indptr(runs, ANY, inputs[1].size)
    if job.runs.given:
        require(job.runs.at(0) == 0, "runs that start at 0")
        check_length(job.runs.at(job.runs.length - 1), job.length)
    check_length(len(inputs), loop.inputs)
    for k, array in enumerate(inputs):
        code = code_in(array, 1 << code_of(loop.dtypes[k]))
        if k == 1 and (job.indices.given or job.runs.given):
            job.inputs[k], job.steps[k] = bytes_of(array, code, len(array)), array.itemsize
        elif array.ndim == 1:
            require(cnp.PyArray_ISALIGNED(array), "an aligned array")
            check_length(len(array), job.length)
            job.inputs[k], job.steps[k] = cnp.PyArray_BYTES(array), array.strides[0]
        else:
            job.inputs[k] = bytes_of(array, code, job.length if array.ndim else 1)
            job.steps[k] = array.itemsize if array.ndim else 0
    job.flags.store(0)
    job.tasks = task_count(ufunc_ns(job.length))
    job.run(job.tasks)
    flags = job.flags.load()
    flags = (
        (NPY_FPE_DIVIDEBYZERO if flags & FE_DIVBYZERO else 0)
        | (NPY_FPE_INVALID if flags & FE_INVALID else 0)
        | (NPY_FPE_OVERFLOW if flags & FE_OVERFLOW else 0)
        | (NPY_FPE_UNDERFLOW if flags & FE_UNDERFLOW else 0)
    )
    if flags:
        PyUFunc_GiveFloatingpointErrors(loop.name, flags)


cdef class Reduce(Job):
    cdef Loop loop
    cdef char* out
    cdef const char* values
    cdef Py_ssize_t size, length

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef char* total = self.out + task * self.size
        cdef const char* values = self.values + task * REDUCE_BLOCK * self.size
        cdef Py_ssize_t count = min(<Py_ssize_t>REDUCE_BLOCK, self.length - task * REDUCE_BLOCK)
        cdef uint64_t own[2]
        memcpy(own, values, self.size)
        self.loop.call(<char*>own, 0, <char*>own, 0, values + self.size, self.size, count - 1)
        memcpy(total, own, self.size)


def reduce_blocks(Loop loop not None, values):
    """Return the loop's reduction of each block of a contiguous array, with no warnings."""
    cdef Reduce job = Reduce.__new__(Reduce)
    require(loop.dtypes == (values.dtype,) * 3, "a binary loop of the values' dtype")
    out = np.empty((values.size + REDUCE_BLOCK - 1) // REDUCE_BLOCK, values.dtype)
    job.loop = loop
    job.out = bytes_of(out)
    job.values = bytes_of(values)
    job.size = values.itemsize
    job.length = values.size
    job.run(len(out), workers(ufunc_reduce_ns(job.length)))
    return out

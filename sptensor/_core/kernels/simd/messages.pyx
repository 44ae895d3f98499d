"""The products of graph networks: SpMM and SDDMM with heads, and the greatest message of a row.

Arrays are contiguous and not empty. Values are all float32 or all float64: weights of shape
(entries, heads), and features of shape (rows, heads, features).
"""

from cython cimport floating
from libc.stdint cimport int32_t

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    FLOATING_DTYPES, Indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in,
    require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport dot_rows
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.intrinsics cimport prefetch, prefetch_row
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport SPECIALISED, row_product_ns, rows_ahead, spmm_ns


cdef extern from "messages.h" namespace "sptensor" nogil:
    cppclass Messages:
        void* out
        const void* weights
        const void* dense
        IndexArray indptr, indices, order
        Py_ssize_t heads, features, ahead
        int sign

    void pass_messages[T](const T* tag, const Messages& m, Py_ssize_t first, Py_ssize_t last)

cdef enum:
    CHUNK = 64

# Which of the three arrays in out = weights * dense is computed from the other two.
cdef enum Part:
    WEIGHTS
    DENSE
    OUT


cdef class Reduce(Job):
    cdef Messages messages
    cdef Indices indptr
    cdef Py_ssize_t tasks
    cdef Code code

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = self.indptr.first_row(task, self.tasks)
        cdef Py_ssize_t last = self.indptr.first_row(task + 1, self.tasks)
        if self.code == dtypes.FLOAT64:
            pass_messages(<double*>NULL, self.messages, first, last)
        elif self.code == dtypes.FLOAT32:
            pass_messages(<float*>NULL, self.messages, first, last)


def reduce_messages(str op, out, weights, order, indices, indptr, dense):
    """out[i] = op(weights[order[k], :, None] * dense[indices[k]] for the entries k of row i)

    `op` is "sum", or "argmin" or "argmax", which give order[k] as int32, and -1 for an empty row.
    `order` may be None. O(nnz * width + out.size).
    """
    cdef Reduce job = Reduce.__new__(Reduce)
    cdef Code code = code_in(dense, FLOATING_DTYPES)
    cdef Py_ssize_t row_bytes = dense.nbytes // len(dense), count = len(indices), rows
    job.messages.sign = ("argmin", "sum", "argmax").index(op) - 1
    job.messages.heads, job.messages.features = dense.shape[1:]
    job.indptr, job.code = as_indptr(indptr, count), code
    rows = job.indptr.length - 1
    require(row_bytes > 0, "features that are not empty")
    check_length(count if order is None else len(order), count)
    job.messages.out = bytes_to_fill(
        out,
        dtypes.INT32 if job.messages.sign else code,
        rows * job.messages.heads * job.messages.features,
    )
    job.messages.weights = bytes_of(weights, code, count * job.messages.heads)
    job.messages.dense = bytes_of(dense)
    job.messages.indptr = as_index_array(indptr)
    job.messages.indices = as_index_array(indices)
    job.messages.order = as_index_array(order)
    job.messages.ahead = rows_ahead(min(row_bytes, 256))
    job.tasks = task_count(spmm_ns(len(indices) + len(indptr), row_bytes, False))
    job.run(job.tasks)


cdef class Sample(Job):
    cdef char* out
    cdef char* left
    cdef char* right
    cdef IndexArray rows, columns
    cdef Py_ssize_t count, heads, features, tasks
    cdef Code code

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        # Unrolled loops gain 1.3 to 1.7x for these common widths, on a graph of 0.4 M edges.
        if self.code == dtypes.FLOAT64:
            sample(<double*>self.out, self, task, self.features)
        elif self.code != dtypes.FLOAT32:
            return
        elif SPECIALISED and self.features == 8:
            sample(<float*>self.out, self, task, 8)
        elif SPECIALISED and self.features == 16:
            sample(<float*>self.out, self, task, 16)
        elif SPECIALISED and self.features == 32:
            sample(<float*>self.out, self, task, 32)
        else:
            sample(<float*>self.out, self, task, self.features)


cdef inline void sample(
    floating* out, Sample job, Py_ssize_t task, Py_ssize_t features
) noexcept nogil:
    cdef Py_ssize_t heads = job.heads, size = heads * features * sizeof(floating), k, head
    cdef Py_ssize_t stop = share(job.count, task + 1, job.tasks), ahead = rows_ahead(size)
    cdef IndexArray rows = job.rows, columns = job.columns
    cdef floating* left
    cdef floating* right
    for k in range(share(job.count, task, job.tasks), stop):
        if k + ahead < stop:
            prefetch_row(job.right + columns[k + ahead] * size, min(size, 1024))
        left = <floating*>(job.left + rows[k] * size)
        right = <floating*>(job.right + columns[k] * size)
        for head in range(heads):
            dot_rows(out + k * heads + head, left, right, features)
            left += features
            right += features


def sample_heads(out, left, rows, right, columns):
    """out[k, h] = left[rows[k], h] @ right[columns[k], h]. It is quickest if `rows` ascend."""
    cdef Sample job = Sample.__new__(Sample)
    cdef Code code = code_in(left, FLOATING_DTYPES)
    job.count, job.code = len(rows), code
    job.heads, job.features = left.shape[1:]
    require(left.size > 0, "features that are not empty")
    job.out, job.left = bytes_to_fill(out, code, job.count * job.heads), bytes_of(left)
    job.right = bytes_of(right, code, len(right) * job.heads * job.features)
    check_length(len(columns), job.count)
    job.rows, job.columns = as_index_array(rows), as_index_array(columns)
    job.tasks = task_count(row_product_ns(job.count, left.nbytes // len(left)))
    job.run(job.tasks)


cdef class Select(Job):
    cdef char* parts[3]
    cdef const int32_t* positions
    cdef IndexArray columns
    cdef Part wanted
    cdef Py_ssize_t count, rows, dense_rows, heads, features, tasks
    cdef Code code
    cdef bint failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.code == dtypes.FLOAT64:
            select(<double*>self.parts[<int>OUT], self, task)
        elif self.code == dtypes.FLOAT32:
            select(<float*>self.parts[<int>OUT], self, task)


cdef void select(floating* out, Select job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t features = job.features, width = job.heads * features
    cdef Py_ssize_t first = 0, last = job.rows, start = 0, stop = width, row, head, column, end
    # Rows share no entries, but they do share rows of `dense`.
    if job.wanted == DENSE:
        start, stop = share(width, task, job.tasks), share(width, task + 1, job.tasks)
    else:
        first, last = share(job.rows, task, job.tasks), share(job.rows, task + 1, job.tasks)
    for row in range(first, last):
        for head in range(job.heads):
            column, end = max(start, head * features), min(stop, (head + 1) * features)
            while column < end:
                select_chunk(out + row * width, job, row, head, column, min(column + CHUNK, end))
                column += CHUNK


cdef inline void select_chunk(
    floating* out, Select job, Py_ssize_t row, Py_ssize_t head, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """All the loads come before the stores, which could alias them and so would delay them."""
    cdef floating* weights = <floating*>job.parts[<int>WEIGHTS] + head
    cdef floating* dense = <floating*>job.parts[<int>DENSE]
    cdef Py_ssize_t heads = job.heads, width = heads * job.features, used = 0, column, k
    cdef const int32_t* positions = job.positions + row * width
    cdef size_t count = job.count, dense_rows = job.dense_rows
    cdef IndexArray columns = job.columns
    cdef Part wanted = job.wanted
    cdef floating* targets[CHUNK]
    cdef floating terms[CHUNK]
    cdef floating* weight
    cdef floating* feature
    for column in range(start, stop):
        k = positions[column]
        if <size_t>k >= count:
            if wanted == OUT:
                out[column] = 0
            continue
        if <size_t>columns[k] >= dense_rows:
            job.failed = True
            return
        weight, feature = weights + k * heads, dense + columns[k] * width + column
        if wanted == OUT:
            out[column] = weight[0] * feature[0]
        elif wanted == DENSE:
            prefetch(feature)
            targets[used], terms[used] = feature, weight[0] * out[column]
            used += 1
        else:
            targets[used], terms[used] = weight, feature[0] * out[column]
            used += 1
    for k in range(used):
        targets[k][0] += terms[k]


def select_messages(int wanted, weights, dense, out, positions, columns):
    """Compute one of `weights`, `dense` and `out`, which `wanted` counts from 0.

    With k = positions[i, h, f], out[i, h, f] = weights[k, h] * dense[columns[k], h, f], or zero if
    there is no entry k. The other two are its derivatives times `out`, and must start as zeros.
    """
    cdef Select job = Select.__new__(Select)
    cdef Code code = code_in(out, FLOATING_DTYPES)
    require(WEIGHTS <= wanted <= OUT, "0, 1 or 2 for the wanted array")
    bytes_to_fill((weights, dense, out)[wanted])
    job.wanted, job.count, job.code = <Part>wanted, len(columns), code
    job.rows, job.heads, job.features = out.shape
    job.dense_rows = len(dense)
    job.parts[0] = bytes_of(weights, code, job.count * job.heads)
    job.parts[1] = bytes_of(dense, code, len(dense) * job.heads * job.features)
    job.parts[2] = bytes_of(out)
    job.positions = <const int32_t*>bytes_of(positions, dtypes.INT32, out.size)
    job.columns = as_index_array(columns)
    job.tasks = task_count(row_product_ns(out.size, 0))
    if job.wanted == DENSE:
        # Each task writes whole cache lines.
        job.tasks = min(job.tasks, max(out.nbytes // len(out) // 128, 1))
    job.run(job.tasks)
    require(not job.failed, "a row of features for each column")

"""Message passing along a list of edges that is neither sorted nor validated.

Each row of a result takes its edges in their order, on any number of threads.
"""

from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    FLOATING_DTYPES, bytes_of, bytes_to_fill, check_length, code_in, require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport (
    OwnerJob, Slice, share, should_stop, task_count, workers,
)
from sptensor._core.tuning cimport row_product_ns, rows_ahead


cdef extern from "edges.h" namespace "sptensor" nogil:
    cppclass Edges:
        void* out
        const void* own
        const void* x
        const void* factors
        IndexArray targets, sources
        size_t target_count, source_count
        Py_ssize_t heads, features, ahead
        double slope
        int op

    cppclass EdgePart:
        Py_ssize_t start, stop
        size_t low, high

    bint pass_edges[T](const T* tag, const Edges& e, EdgePart part)

cdef enum:
    STEP = 16384  # Edges between two checks for Ctrl-C.
    SAMPLES = 128  # For each thread, to balance the rows that they own.

cdef tuple OPS = (
    "sum", "min", "max", "ties", "slopes", "copy", "subtract", "divide", "dot", "scores"
)


cdef class Pass(OwnerJob):
    cdef Edges edges
    cdef vector[size_t] cuts  # Between the rows that threads own. Without any, they share edges.
    cdef Code code
    cdef bint failed

    cdef void work_on_part(self, Py_ssize_t task) noexcept nogil:
        cdef Slice mine = self.slice_for(task)
        cdef Py_ssize_t steps = 0, width = self.edges.heads * self.edges.features
        cdef EdgePart part
        cdef bint is_valid = False
        part.low, part.high = 0, self.edges.target_count
        if not self.cuts.size():
            mine.start = share(self.length, task, self.parts)
            mine.stop = share(self.length, task + 1, self.parts)
        elif not self.alone:
            part.low, part.high = self.cuts[task], self.cuts[task + 1]
        part.stop = mine.start
        while part.stop < mine.stop and not should_stop(self, &steps, STEP * width):
            part.start, part.stop = part.stop, min(part.stop + STEP, mine.stop)
            if self.code == dtypes.FLOAT64:
                is_valid = pass_edges(<double*>NULL, self.edges, part)
            elif self.code == dtypes.FLOAT32:
                is_valid = pass_edges(<float*>NULL, self.edges, part)
            if not is_valid:
                self.failed = True
                return

    cdef int share_rows(self, Py_ssize_t threads) except -1:
        """Give each thread rows that have about as many edges."""
        cdef Py_ssize_t samples = SAMPLES * threads, k
        cdef vector[size_t] found
        for k in range(samples):
            found.push_back(self.edges.targets[share(self.length - 1, k, samples)])
        sort(found.begin(), found.end())
        self.cuts.push_back(0)
        for k in range(1, threads):
            self.cuts.push_back(min(found[k * SAMPLES], self.edges.target_count))
        self.cuts.push_back(self.edges.target_count)
        return self.run_parts(threads, threads)


def along_edges(str op, out, targets, sources, x, own=None, factors=None, double slope=0):
    """Do `op` for each edge k, from row s of `x` to row t. Return whether all were in range.

    sum         out[t] += factors[k, :, None] * x[s]
    min, max    out[t] = op(out[t], x[s]), where NaN wins
    ties        out[t] += factors[s] * (own[t] == x[s])
    slopes      out[t] += factors[k, :, None] * (1 if own[t] + x[s] > 0 else slope)
    copy        out[t] = x[s]
    subtract    out[t] = own[t] - x[s]
    divide      out[t] = own[t] / x[s]
    dot         out[k] = (own[t] * x[s]).sum(-1)
    scores      out[k] = (factors * leaky_relu(own[t] + x[s], slope)).sum(-1)

    `x` has shape (rows, heads, features). With None for `targets` or `sources`, that row is k.
    Missing factors are 1. O(edges * width).
    """
    cdef Pass job = Pass.__new__(Pass)
    cdef Edges* e = &job.edges
    cdef Code code = code_in(x, FLOATING_DTYPES)
    cdef bint is_product = op == "dot" or op == "scores"
    cdef Py_ssize_t count = len(sources if targets is None else targets), width, size
    require(x.size > 0 and count > 0, "edges and features")
    e.op, e.slope, job.code, job.length = OPS.index(op), slope, code, count
    e.heads, e.features = x.shape[1:]
    e.source_count, e.target_count = len(x), len(own if is_product else out)
    check_length(len(x if sources is None else sources), count)
    if targets is None:
        check_length(e.target_count, count)
    width = e.heads * e.features
    if op not in ("sum", "slopes", "dot", "scores"):
        e.heads, e.features = 1, width
    e.x, e.targets, e.sources = bytes_of(x), as_index_array(targets), as_index_array(sources)
    e.out = bytes_to_fill(out, code, count * e.heads if is_product else e.target_count * width)
    e.own = e.factors = NULL
    if op not in ("sum", "min", "max", "copy"):
        e.own = bytes_of(own, code, e.target_count * width)
    if factors is not None or op == "scores":
        size = width if op == "scores" else x.size if op == "ties" else count * e.heads
        e.factors = bytes_of(factors, code, size)

    size = width * x.itemsize
    e.ahead = rows_ahead(2 * min(size, 512))
    cdef double nanoseconds = row_product_ns(count, 2 * size)
    cdef Py_ssize_t threads = 1
    job.parts = 1
    if is_product or targets is None:
        job.parts = task_count(nanoseconds)
    else:
        # Each owner reads all the indices, so narrow rows are worth few of them.
        threads = min(workers(nanoseconds), 1 + size // 32)
    if threads > 1:
        job.share_rows(threads)
    else:
        job.run(job.parts)
    return not job.failed

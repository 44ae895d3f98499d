"""The vector updates and inner products of a Krylov method, fused into one pass.

Vectors are cut into pieces of a fixed size, which stay in cache from one step of the pass to the
next. The pieces' inner products are added in order, so the threads change no bit.
"""

from libcpp.vector cimport vector

from sptensor._core.buffers cimport INEXACT_DTYPES, bytes_of, bytes_to_fill, code_in
from sptensor._core.dtypes cimport COMPLEX64, Code, FLOAT32
from sptensor._core.elements cimport Tile, inexact
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport SWEEP_PIECE_BYTES, sweep_ns

include "../by_inexact_dtype.pxi"


cdef extern from "inner_product.h" namespace "sptensor" nogil:
    void inner_product[T](double* out, const T* a, const T* b, Py_ssize_t length)


cdef struct Term:
    double weight[2]  # In the vectors' dtype.
    const char* vector

cdef struct Update:
    char* target
    Py_ssize_t first_term, last_term


cdef class Work(Job):
    cdef vector[Term] terms
    cdef vector[Update] updates
    cdef vector[char*] factors
    cdef vector[double] sums
    cdef Py_ssize_t length, pieces, tasks
    cdef Code code

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef inline void combine(
    inexact* target, Term* first, Term* last, Py_ssize_t at, Py_ssize_t count, int vectors
) noexcept nogil:
    cdef Tile[inexact] tile
    tile.start(vectors, count)
    while first != last:
        tile.add_scaled(<inexact*>first.weight, <inexact*>first.vector + at)
        first += 1
    tile.store(target + at)


cdef void kernel(inexact* _tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t size = SWEEP_PIECE_BYTES // sizeof(inexact), factors = job.factors.size()
    cdef Py_ssize_t piece, start, stop, at, k
    cdef Tile[inexact] tile
    cdef Update update
    cdef Term* first
    cdef Term* last
    for piece in range(share(job.pieces, task, job.tasks), share(job.pieces, task + 1, job.tasks)):
        start, stop = piece * size, min((piece + 1) * size, job.length)
        for update in job.updates:
            first, last = job.terms.data() + update.first_term, job.terms.data() + update.last_term
            at = start
            while at + tile.width_of(8) <= stop:
                combine(<inexact*>update.target, first, last, at, tile.width_of(8), 8)
                at += tile.width_of(8)
            if at < stop:
                combine(
                    <inexact*>update.target, first, last, at, stop - at, tile.vectors_in(stop - at)
                )
        for k in range(0, factors, 2):
            inner_product(
                &job.sums[piece * factors + k],
                <inexact*>job.factors[k] + start,
                <inexact*>job.factors[k + 1] + start,
                stop - start,
            )


cdef Term as_term(weight, array, Code code, Py_ssize_t length) except *:
    cdef Term term
    cdef double complex value = weight
    term.vector = bytes_of(array, code, length)
    term.weight[0], term.weight[1] = value.real, value.imag
    if code == FLOAT32 or code == COMPLEX64:
        (<float*>term.weight)[0], (<float*>term.weight)[1] = <float>value.real, <float>value.imag
    return term


def sweep(updates=(), products=()):
    """Do the updates in turn, and then return ``vdot(a, b)`` for each pair in `products`.

    An update ``(target, terms)`` sets the target to the sum of ``weight * vector`` over its terms,
    among whose vectors it may be. All vectors are contiguous, with one length and one of BLAS's
    dtypes. The results are Python floats, or complex numbers for complex vectors.
    """
    cdef Work job = Work.__new__(Work)
    cdef Py_ssize_t first, factors, piece, k
    like = (updates or products)[0][0]
    job.code, job.length = code_in(like, INEXACT_DTYPES), len(like)
    for target, terms in updates:
        first = job.terms.size()
        for weight, array in terms:
            job.terms.push_back(as_term(weight, array, job.code, job.length))
        job.updates.push_back(
            Update(bytes_to_fill(target, job.code, job.length), first, job.terms.size())
        )
    for a, b in products:
        job.factors.push_back(bytes_of(a, job.code, job.length))
        job.factors.push_back(bytes_of(b, job.code, job.length))
    cdef Py_ssize_t size = like.nbytes
    factors, job.pieces = job.factors.size(), (size + SWEEP_PIECE_BYTES - 1) // SWEEP_PIECE_BYTES
    job.sums.resize(max(job.pieces, 1) * factors)
    job.tasks = min(
        task_count(sweep_ns(size, job.terms.size() + job.updates.size() + factors // 2)), job.pieces
    )
    job.run(job.tasks)
    for piece in range(1, job.pieces):
        for k in range(factors):
            job.sums[k] += job.sums[piece * factors + k]
    if job.code < COMPLEX64:
        return [job.sums[k] for k in range(0, factors, 2)]
    return [complex(job.sums[k], job.sums[k + 1]) for k in range(0, factors, 2)]

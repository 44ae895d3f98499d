"""Inputs that another thread, or SciPy, modifies while they are in use."""

import threading

import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import assert_holds, assert_sound, every_format, random_array, run_python

import sptensor as st

CALLS = [
    "csr[i]",
    "csr[:, i]",
    "csr[i, i]",
    "csr[i[:, None], i[:3]]",
    "csr.tocsc()[i]",
    "coo[i]",
    "coo[i, i]",
    "csr.copy().__setitem__((i, i), 1.0)",
    "np.take(csr, i, axis=0)",
    "st.coo_array((rows[:, 0], (i, i)), (n, n)).tocsr()",
    "st.csr_array((rows[:, 0], i, [0, len(i)]), (1, n)).tocsc()",
    "st.AssemblyPlan((i, i), (n, n)).assemble(rows[:, 0])",
    "st.sparse_to_dense(st.ScatterPlan(i, n), rows)",
    "st.sparse_to_dense(i, rows, n)",
    "st.sparse_to_dense(i, rows.astype('f2'), 30 * n)",
    "st.scatter_add(np.zeros((n, 16), order='F'), i, rows)",
    "st.scatter_add(np.zeros((n, 16), 'f2'), i, rows)",
    "st.scatter_reduce(i, rows, 'argmax', size=n)",
    "st.scatter_reduce(i, rows, 'mean', size=n)",
    "st.scatter_softmax(i, rows, size=n)",
]
REWRITING = """
    import sys, threading, numpy as np, sptensor as st
    from sptensor._core.runtime import threads
    threads.set_grain(1)
    st.set_num_threads(8)
    sys.setswitchinterval(1e-5)
    n, count = 2000, 20_000
    lengths = np.where(np.arange(n) < 10, 60, 1)
    indptr = np.cumsum([0, *lengths])
    csr = st.csr_array((np.ones(indptr[-1]), np.arange(indptr[-1]) % n, indptr))
    coo, rows = csr.tocoo(), np.ones((count, 16), "f4")
    states = [np.arange(count) % 10, np.arange(count)[::-1] % 999 + 1000, np.full(count, {last})]
    i = states[0].copy()
    def rewrite():
        while True:
            for state in states:
                i[:] = state
    threading.Thread(target=rewrite, daemon=True).start()
    for call in {calls!r}:
        print(call, flush=True)
        for _ in range(8):
            try:
                result = eval(call)
            except (IndexError, ValueError):
                assert {last} >= n
            else:
                if st.issparse(result):
                    result.check_format()
"""


@pytest.mark.parametrize("last", [1999, 10**9], ids=["valid", "sometimes not"])
def test_another_thread_may_rewrite_an_index(last):
    done = run_python(REWRITING.format(calls=CALLS, last=last))
    assert done.returncode == 0, f"{done.stdout.splitlines()[-1:]} {done.stderr}"


@pytest.mark.parametrize("count", [1000, 100_000])
def test_a_scatter_whose_index_turns_bad_adds_all_or_nothing(count):
    index, out, done = np.zeros(count, int), np.zeros(2), threading.Event()

    def rewrite():
        while not done.is_set():
            np.add(index[count // 2 :], 7, out=index[count // 2 :])
            np.subtract(index[count // 2 :], 7, out=index[count // 2 :])

    thread, successes = threading.Thread(target=rewrite), 0
    thread.start()
    try:
        for _ in range(100):
            try:
                st.scatter_add(out, index, np.ones(count))
                successes += 1
            except IndexError:
                pass
    finally:
        done.set()
        thread.join()
    assert out.tolist() == [successes * count, 0]


def set_members(theirs):
    a = st.zeros(theirs.shape, format=theirs.format)
    a.set_members(theirs.data, theirs.indices, theirs.indptr, theirs.shape)
    return a


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("indices", [[1, 0, 2], [0, 0, 2]], ids=["unsorted", "duplicates"])
@pytest.mark.parametrize(
    "take",
    [
        st.asarray,
        st.coo_array,
        set_members,
        lambda s: getattr(st, f"{s.format}_array")((s.data, s.indices, s.indptr), s.shape),
    ],
)
def test_scipy_may_read_an_array_that_we_took(format, indices, take):
    theirs = getattr(sp, f"{format}_array")(([1.0, 2.0, 4.0], indices, [0, 3, 3, 3]), (3, 3))
    expected, a = theirs.toarray(), take(theirs)
    theirs.max()
    assert theirs.data.tolist() != [1, 2, 4]
    assert_holds(a, np.ascontiguousarray(expected))


def test_scipy_may_sort_blocks_that_we_took():
    theirs = sp.bsr_array((np.arange(1.0, 9).reshape(2, 2, 2), [1, 0], [0, 2]))
    expected, a = theirs.toarray(), st.asarray(theirs)
    theirs.sort_indices()
    assert_holds(a, expected)


@every_format
def test_canonical_parts_share_their_values(format):
    theirs = random_array((5, 6), 20).coalesce().asformat(format).to_scipy()
    indices = (theirs.coords,) if format == "coo" else (theirs.indices, theirs.indptr)
    a = getattr(st, f"{format}_array")((theirs.data, *indices), theirs.shape)
    assert_sound(a)
    assert np.shares_memory(a.data, theirs.data)


def test_copy_false_shares_values_that_are_not_canonical():
    data = np.array([1.0, 2.0])
    assert np.shares_memory(st.csr_array((data, [1, 0], [0, 2]), copy=False).data, data)

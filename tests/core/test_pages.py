"""Large results, which come from our own allocator and must act like any other array."""

import ctypes
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name
from support.samples import run_python

import sptensor as st
from sptensor._core.runtime import pages

MB = 1 << 20
RESULTS = {
    "product": lambda a: a @ np.ones(a.shape[1]),
    "block product": lambda a: a @ np.ones((a.shape[1], 2)),
    "toarray": lambda a: a[:, :2].toarray(),
    "scatter": lambda a: st.sparse_to_dense(a.indices, a.data),
    "diagonal": lambda a: a.diagonal(),
}


def address(array):
    return array.ctypes.data


@pytest.mark.parametrize("size", [10, 300_000])
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_owns_its_data(name, size):
    result = RESULTS[name](st.eye_array(size, format="csr"))
    assert result.flags.owndata
    assert result.base is None
    expected = np.append(result, [0, 0, 0])
    result.resize(len(expected), refcheck=False)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("sizes", [(2 * MB, 9, 0, 7, 3 * MB), (3 * MB, 9 * MB, 5 * MB + 1, 1, MB)])
@pytest.mark.parametrize("make", [lambda: pages.empty(4 * MB, "u1"), lambda: pages.growable("u1")])
def test_resizing_keeps_the_contents_and_clears_the_rest(make, sizes):
    array, rng = make(), np.random.default_rng(0)
    for size in sizes:
        array[:] = rng.integers(1, 256, len(array), "u1")
        expected = array.copy()
        for each in (array, expected):
            each.resize(size, refcheck=False)
        assert np.array_equal(array, expected)


def test_a_freed_block_is_used_again_but_not_as_zeros():
    first = pages.empty(3 * MB, "u1")
    first[:], start = 1, address(first)
    assert start % (2 * MB) == 0 or sys.platform != "linux"  # Where it gets huge pages.
    del first
    assert not pages.empty(3 * MB, "u1", zeroed=True).any()
    held = [pages.empty(3 * MB, "u1") for _ in range(2)]
    assert start in map(address, held)


def test_tracemalloc_counts_an_array_once_and_only_while_it_lives():
    tracemalloc.start()
    try:
        array = pages.empty(3 * MB, "u1")
        counts = [tracemalloc.get_traced_memory()[0]]
        array.resize(5 * MB, refcheck=False)
        counts.append(tracemalloc.get_traced_memory()[0])
        del array
        counts.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert [round(count / MB) for count in counts] == [3, 5, 0]


def test_other_arrays_do_not_get_our_handler():
    assert get_handler_name(pages.empty(2 * MB, "u1")) == "sptensor"
    with pytest.raises(ValueError, match="negative dimensions"):
        pages.empty((-MB, -2), "u1")
    assert get_handler_name() == "default_allocator"


def test_a_handler_that_the_program_has_set_is_used():
    def function(pointer, result, *arguments):
        return ctypes.cast(pointer, ctypes.PYFUNCTYPE(result, *arguments))

    api, pointer, text, value = ctypes.pythonapi, ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object
    unwrap = function(api.PyCapsule_GetPointer, pointer, value, text)
    table = ctypes.cast(
        unwrap(np._core._multiarray_umath._ARRAY_API, None), ctypes.POINTER(pointer)
    )
    set_handler, get_handler = function(table[304], value, value), function(table[305], value)
    # NumPy's own functions, in a capsule that is not the default one.
    name = b"mem_handler"
    theirs = function(api.PyCapsule_New, value, pointer, text, pointer)(
        unwrap(get_handler(), name), name, None
    )
    former = set_handler(theirs)
    try:
        used = get_handler_name(st.eye_array(MB, format="csr") @ np.ones(MB))
        assert get_handler() is theirs
    finally:
        set_handler(former)
    assert used == "default_allocator"


def test_threads_never_get_the_same_block():
    def churn(mark):
        for k in range(300):
            arrays = [pages.empty((2 + (k + n) % 3) * MB, "u1") for n in range(4)]
            for array in arrays:
                array[:: MB // 4] = mark
            assert all((array[:: MB // 4] == mark).all() for array in arrays)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(churn, range(6)))


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has threads")
def test_a_child_can_allocate_whenever_it_is_forked():
    done = run_python("""
        import os, signal, threading
        from sptensor._core.runtime import pages
        def churn():
            while True:
                pages.empty(1 << 21, "u1")
        for _ in range(2):
            threading.Thread(target=churn, daemon=True).start()
        for _ in range(30):
            if os.fork() == 0:
                signal.alarm(60)
                pages.empty(1 << 21, "u1").fill(1)
                os._exit(0)
            assert os.wait()[1] == 0
    """)
    assert done.returncode == 0, done.stderr

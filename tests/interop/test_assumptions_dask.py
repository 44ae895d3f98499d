"""What `_interop` assumes about Dask and distributed. A failure means that one has changed."""

import inspect
import sys
from unittest import mock

import numpy as np
import pytest
from support.samples import run_python

import sptensor as st
from sptensor._arrays.protocols import NUMPY_FUNCTIONS

da = pytest.importorskip("dask.array")

A = st.csr_array(np.arange(12.0).reshape(3, 4))


def test_no_entry_point_is_loaded_once_dask_array_can_register_a_chunk_type():
    done = run_python("""
        import importlib.metadata, sys
        sys.modules["sparse"] = None  # Slow to import.
        too_early, in_time = [], []

        def entry_points(group=None):
            ready = hasattr(sys.modules.get("dask.array.dispatch"), "numel_lookup")
            (in_time if ready else too_early).append(group)
            return importlib.metadata.EntryPoints(())

        importlib.metadata.entry_points = entry_points
        sys.modules["importlib_metadata"] = importlib.metadata
        import dask.array as da
        da.ones(2).mean().compute()
        assert "dask.sizeof" in too_early, "this test no longer sees Dask load its entry points"
        assert not in_time, f"see whether {in_time} can replace the hook in _interop/dask.py"
    """)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("function", "table", "has_dtype"),
    [
        (da.mean, "numel_lookup", True),
        (da.nanmean, "nannumel_lookup", True),
        (da.var, "numel_lookup", False),
        (da.nanvar, "nannumel_lookup", False),
    ],
)
def test_counts_are_asked_for_with_a_dtype_by_means_only(function, table, has_dtype):
    lazy = function(da.ones((2, 2)), axis=0)
    with mock.patch.object(da.reductions, table, wraps=getattr(da.dispatch, table)) as lookup:
        lazy.compute(scheduler="sync")
    options = lookup.call_args.kwargs
    assert ("dtype" in options, options["axis"], options["keepdims"]) == (has_dtype, (0,), True), (
        "_numel in _interop/dask.py needs another way to tell a mean from a moment"
    )


class Expression:
    """Records, as text, the operations that `_interop/dask_moments.py` supports."""

    def __init__(self, text, dtype=None):
        self.text, self.dtype = text, dtype

    def astype(self, dtype):
        return self

    def __truediv__(self, other):
        return Expression(f"{self.text} / {other.text}")

    def __sub__(self, other):
        return Expression(f"({self.text} - {other.text})")

    def __pow__(self, order):
        return Expression(f"{self.text} ** {order}")

    def __array_ufunc__(self, ufunc, method, *inputs):
        return Expression(ufunc.__name__ + self.text)


@pytest.mark.parametrize(("dtype", "modulus"), [("f8", ""), ("c16", "absolute")])
def test_the_steps_of_a_moment(dtype, modulus):
    def total(x, dtype, axis, keepdims):
        return Expression("total") if x.text == "chunk" else x.text

    result = da.reductions.moment_chunk(
        Expression("chunk", np.dtype(dtype)),
        order=3,
        sum=total,
        numel=lambda chunk, **options: Expression("n"),
        axis=(0,),
        keepdims=True,
    )
    expected = [f"{modulus}(chunk - total / n) ** {order}" for order in (2, 3)]
    assert result["M"].tolist() == expected, "make _interop/dask_moments.py follow the new steps"


def test_concatenation_dispatches_on_the_highest_priority():
    class Urgent(np.ndarray):
        __array_priority__ = 1.0

    da.dispatch.concatenate_lookup.register(Urgent, lambda parts, axis: "dispatched")
    result = da.core._concatenate2([np.ones(1), np.ones(1).view(Urgent)], axes=[0])
    assert isinstance(result, str), "the counts in _interop/dask.py need another way to be joined"


def test_like_gives_a_sparse_array_only_when_it_is_empty():
    for function in (np.array, np.asarray, np.asanyarray):
        assert st.issparse(function([], like=A))
        assert type(function([1], like=A)) is np.ndarray
    assert type(np.arange(0, like=A)) is np.ndarray


def test_max_infers_its_chunk_type_from_an_empty_array_made_with_like(monkeypatch):
    assert st.issparse(da.from_array(A, 2).max(0)._meta)
    monkeypatch.setitem(NUMPY_FUNCTIONS, np.array, np.array)
    assert not st.issparse(da.from_array(A, 2).max(0)._meta), (
        "_creation_like in _interop/numpy.py may no longer need its case for empty arrays"
    )


def test_indexing_needs_a_dense_array_from_like(monkeypatch):
    x, index = da.from_array(A, 2), da.from_array([2, 0])
    st.testing.assert_equal(x[index].compute(scheduler="sync"), A[[2, 0]])
    monkeypatch.setitem(NUMPY_FUNCTIONS, np.asarray, st.asarray)
    # If this stops raising, _creation_like in _interop/numpy.py may not need its dense case.
    with pytest.raises(TypeError, match="cumsum"):
        x[index]


def test_shards_are_measured_as_buffers_after_the_function_that_we_wrap(monkeypatch):
    shuffle = pytest.importorskip("distributed.shuffle._core")
    advice = "distributed measures shards in a new way; update or delete _interop/distributed.py"
    assert "_mean_shard_size(" in inspect.getsource(shuffle.ShuffleRun.send), advice
    assert hasattr(shuffle, "_handle_datetime"), advice
    assert "shard.base" in inspect.getsource(sys.modules["distributed.shuffle._rechunk"]), advice
    assert A.base is None
    assert shuffle._mean_shard_size([(0, A)]) == A.data.nbytes, advice
    assert shuffle._mean_shard_size([(0, np.zeros(3, "M8[s]"))]) == 24
    monkeypatch.setattr(shuffle, "_handle_datetime", lambda shard: shard)
    # If this stops raising, delete _interop/distributed.py.
    with pytest.raises(TypeError, match="memoryview"):
        shuffle._mean_shard_size([(0, A)])


def test_the_finder_leaves_once_every_library_is_imported_after_us():
    pytest.importorskip("distributed")
    pytest.importorskip("threadpoolctl")
    done = run_python("""
        import sys; sys.modules["sparse"] = None
        import sptensor as st, distributed, dask.array, threadpoolctl
        shuffle, a = distributed.shuffle._core, st.eye_array(2)
        assert shuffle._handle_datetime.__module__ == shuffle.__name__  # Not before the first use.
        assert a.base is None and shuffle._mean_shard_size([a]) == 16
        assert not any("sptensor" in type(finder).__module__ for finder in sys.meta_path)
    """)
    assert done.returncode == 0, done.stderr

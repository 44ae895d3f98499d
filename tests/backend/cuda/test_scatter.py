import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.gpus import calls_of, every_gpu_dtype, skewed_index
from support.samples import BFLOAT16, added_at, random_values, small_integers

import sptensor as st
from sptensor._core.runtime.tier import TIER

OPS = ["sum", "prod", "mean", "min", "max", "argmin", "argmax"]
every_op = pytest.mark.parametrize("op", OPS)


@every_gpu_dtype
@pytest.mark.parametrize("tail", [(), (3,), (16,), (2, 5)], ids=str)
@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
def test_scatter_add_has_the_bits_of_add_at(gpu, dtype, tail, index_dtype):
    index = skewed_index(9000, 300).astype(index_dtype)
    start, values = random_values((300, *tail), dtype, 1), random_values((9000, *tail), dtype)
    out = gpu.put(start)
    assert st.scatter_add(out, gpu.put(index), gpu.put(values)) is out
    gpu.assert_matches(out, added_at(start, index, values))


@pytest.mark.parametrize("length", [255, 256, 257, 511, 512, 513, 1024, 4095, 4096, 4097, 8193])
@pytest.mark.parametrize("width", [1, 2, 9])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_runs_that_end_at_the_edge_of_a_batch(gpu, length, width, dtype):
    index, values = np.ones(length, int), random_values((length, width), dtype)
    got = st.sparse_to_dense(gpu.put(index), gpu.put(values))
    gpu.assert_matches(got, st.sparse_to_dense(index, values))


def test_more_long_runs_than_blocks(gpu):
    index = np.random.default_rng(0).permutation(np.arange(2100 * 258) % 2100)
    values = random_values(len(index), "f4")
    got = st.sparse_to_dense(gpu.put(index), gpu.put(values))
    gpu.assert_matches(got, st.sparse_to_dense(index, values))


@every_gpu_dtype
@every_op
@pytest.mark.parametrize("size", [40, 20000])
def test_reductions_have_the_bits_of_the_cpu(gpu, dtype, op, size):
    index, values = skewed_index(1500, 40), random_values((2, 1500, 3), dtype)
    options = {"size": size, "axis": 1, "fill": 1}
    got = st.scatter_reduce(gpu.put(index), gpu.put(values), op, **options)
    expected = st.scatter_reduce(index, values, op, **options)
    if op == "prod" and dtype.kind == "c" and TIER != "baseline":  # Where GCC may use FMA.
        np.testing.assert_allclose(gpu.get(got), expected, rtol=1e-4, atol=1e-30)
    elif op in ("sum", "mean") and expected.dtype.char in "dD":  # A long group adds as a tree.
        np.testing.assert_allclose(gpu.get(got), expected, rtol=1e-12, strict=True)
    else:
        gpu.assert_matches(got, expected)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "c8"], ids=str)
@pytest.mark.parametrize(("shape", "axis"), [((9000,), 0), ((2, 9000, 3), 1), ((2, 9000), 1)])
@pytest.mark.parametrize("size", [12, 50_000])
def test_means_neither_stall_nor_overflow(gpu, dtype, shape, axis, size):
    index = np.repeat([0, 2, 3, 5, 6, 8, 9], [4097, 4096, 256, 257, 2, 1, 291])
    values = random_values(shape, dtype)
    np.moveaxis(values, axis, 0)[index == 6] = 6e4 if dtype == "f2" else 3e38
    order = np.random.default_rng(0).permutation(9000)
    index, values = index[order], values.take(order, axis)
    options = {"size": size, "axis": axis, "fill": np.inf}
    got = st.scatter_reduce(gpu.put(index), gpu.put(values), "mean", **options)
    gpu.assert_matches(got, st.scatter_reduce(index, values, "mean", **options))
    assert np.isfinite(gpu.get(got).take(6, axis)).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([150, 150], "u1"), np.uint64(300)),
        (np.ones(3, bool), np.int64(3)),
        (np.array([2**24] + [1] * 9000, "f4"), np.float32(2**24 + 9000)),
        (np.array([2048, 1, 2**-20], "f2"), np.float16(2050)),
    ],
    ids=["uint8", "bool", "float32", "float16"],
)
def test_a_sum_neither_wraps_nor_stalls(gpu, values, expected):
    got = st.scatter_reduce(gpu.put(np.zeros(len(values), int)), gpu.put(values), "sum")
    gpu.assert_matches(got, np.array([expected]))


@every_op
@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8", "c8"], ids=str)
def test_nans_infinities_zeros_and_subnormals(gpu, op, dtype):
    rng = np.random.default_rng(0)
    special = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -3e-41, 6e-8, 5e-324, 1])
    index, parts = rng.integers(0, 900, 2000), rng.choice(special, (2000, 2))
    values = (parts.view(complex) if dtype == "c8" else parts).astype(dtype)
    got = st.scatter_reduce(gpu.put(index), gpu.put(values), op, fill=-0.0)
    gpu.assert_matches(got, st.scatter_reduce(index, values, op, fill=-0.0))


@pytest.mark.parametrize(
    ("out", "values"),
    [
        *[(half, other) for half in ("f2", BFLOAT16) for other in ("f4", "f8", "i1", "i8")],
        *[("f2", BFLOAT16), ("f4", "f8"), ("f4", "f2"), ("f4", "u8"), ("f8", "f4"), ("i1", "i8")],
        *[("c8", "c16"), ("c8", "f8"), ("c16", "c8"), ("u2", "?")],
    ],
    ids=str,
)
def test_values_of_another_dtype(gpu, out, values):
    index, start = skewed_index(800, 30), random_values((30, 4), out, 1)
    values = random_values((800, 4), values)
    got = st.scatter_add(gpu.put(start), gpu.put(index), gpu.put(values))
    gpu.assert_matches(got, st.scatter_add(start, index, values))


VIEWS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "strided": lambda x: x[::2, :, ::2],
    "reversed": lambda x: x[::-1, :, ::-1],
    "offset": lambda x: x[:, :, 1:5],
}


@pytest.mark.parametrize("out_view", VIEWS)
@pytest.mark.parametrize("values_view", VIEWS)
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("deterministic", [True, False])
def test_any_layout(gpu, out_view, values_view, axis, deterministic):
    start, source = small_integers((8, 8, 8), "f4", 1), small_integers((8, 8, 8), "f4")
    whole, corner, index = gpu.put(start), np.s_[:4, :4, :4], [3, 0, 3, 1]
    for out, values in ((whole, gpu.put(source)), (start, source)):
        views = VIEWS[out_view](out)[corner], VIEWS[values_view](values)[corner]
        st.scatter_add(views[0], index, views[1], axis=axis, deterministic=deterministic)
    gpu.assert_matches(whole, start)


@given(some.data())
def test_tuples_and_broadcasting(gpu, data):
    shape = tuple(data.draw(some.lists(some.integers(1, 4), min_size=1, max_size=4)))
    axis = data.draw(some.integers(0, len(shape) - 1))
    stop = data.draw(some.integers(axis + 1, len(shape)))
    entries = tuple(data.draw(some.lists(some.integers(0, 4), max_size=2)))

    def thinned(sizes):
        return tuple(size if data.draw(some.booleans()) else 1 for size in sizes)

    rng = np.random.default_rng(data.draw(some.integers(0, 9)))
    index = tuple(np.asarray(rng.integers(0, n, thinned(entries))) for n in shape[axis:stop])
    entries = np.broadcast_shapes(*(part.shape for part in index))
    values = random_values(thinned((*shape[:axis], *entries, *shape[stop:])), "f4")
    start = random_values(shape, "f4", 1)
    got = st.scatter_add(gpu.put(start), gpu.put(index), gpu.put(values), axis=axis)
    gpu.assert_matches(got, st.scatter_add(start, index, values, axis=axis))


@every_gpu_dtype
@pytest.mark.parametrize("width", [1, 8])
def test_atomics_are_right_where_order_does_not_matter(gpu, dtype, width):
    index, values = skewed_index(700, 20), small_integers((700, width), dtype)
    got = st.sparse_to_dense(gpu.put(index), gpu.put(values), deterministic=False)
    gpu.assert_matches(got, st.sparse_to_dense(index, values))


def test_the_cpu_ignores_deterministic():
    index, values = skewed_index(90000, 20), random_values(90000, "f4")
    got = st.scatter_add(np.zeros(20, "f4"), index, values, deterministic=False)
    assert got.tobytes() == st.sparse_to_dense(index, values, deterministic=False).tobytes()
    assert got.tobytes() == added_at(np.zeros(20, "f4"), index, values).tobytes()


@pytest.mark.parametrize("deterministic", [True, False])
def test_values_and_index_may_be_out(gpu, deterministic):
    x = gpu.put([1, 2, 0])
    gpu.assert_matches(st.scatter_add(x, x, x, deterministic=deterministic), np.array([1, 3, 2]))


@pytest.mark.parametrize("value", [3, 0.1, -0.0, np.float32(2.5), [1, 2, 4]], ids=str)
def test_python_values_go_to_the_gpu(gpu, value):
    start = np.full(4, -0.0, "f2")
    got = st.scatter_add(gpu.put(start), [0, 2, 0], value)
    gpu.assert_matches(got, st.scatter_add(start, [0, 2, 0], value))


@every_op
@pytest.mark.parametrize(("shape", "size"), [((0,), None), ((0, 2), 3), ((4, 0), 9)], ids=str)
def test_nothing_to_reduce(gpu, op, shape, size):
    index, values = np.arange(shape[0]), np.ones(shape)
    got = st.scatter_reduce(gpu.put(index), gpu.put(values), op, size=size, fill=7)
    gpu.assert_matches(got, st.scatter_reduce(index, values, op, size=size, fill=7))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "u4", "u8"])
def test_any_integer_index(gpu, dtype):
    got = st.sparse_to_dense(gpu.put(np.array([2, 0, 2], dtype)), gpu.put([1.0, 2.0, 4.0]))
    gpu.assert_matches(got, np.array([2.0, 0.0, 5.0]))


@pytest.mark.parametrize(
    "call",
    [
        lambda put: st.scatter_add(
            put(np.zeros(10)), put(np.r_[:5000] % 10 + np.r_[:5000] // 4999), 1
        ),
        lambda put: st.scatter_add(put(np.zeros(3)), put([[0, 1], [-1, 0]]), 1),
        lambda put: st.scatter_add(put(np.zeros(3)), put(np.array([2**63], "u8")), 1),
        lambda put: st.scatter_add(put(np.zeros(3)), [0, 2**70], 1),
        lambda put: st.scatter_add(put(np.zeros(3)), put([0.5]), 1),
        lambda put: st.scatter_add(put(np.zeros(3)), put([0, 1]), put([1.0, 2, 3])),
        lambda put: st.scatter_add(put(np.zeros(3, "u1")), put([0]), 300),
        lambda put: st.scatter_add(put(np.zeros(3, int)), put([0]), put([0.5])),
        lambda put: st.sparse_to_dense(put([4, -2]), put([1, 2])),
        lambda put: st.sparse_to_dense(put([4, 2]), put([1, 2]), 3),
        lambda put: st.sparse_to_dense(put([4, 2]), put([1, 2]), like=np.zeros(4)),
        lambda put: st.sparse_to_dense(put([[4, 2]]), put([1, 2])),
        lambda put: st.sparse_to_dense(put([4, 2]), put([1])),
        lambda put: st.scatter_reduce(put([0]), put([1]), "max", fill=0.5j),
        lambda put: st.ScatterPlan(put([0, 5]), 5),
        lambda put: st.sparse_to_dense(st.ScatterPlan(put([0, 5])), put([1, 2]), 5),
        lambda put: st.sparse_to_dense(st.ScatterPlan(put([0, 5]), 8), put([1, 2]), 9),
    ],
)
def test_errors_are_the_cpus(gpu, call):
    with pytest.raises((IndexError, OverflowError, TypeError, ValueError)) as expected:
        call(np.array)
    with pytest.raises(expected.type) as got:
        call(gpu.put)
    assert str(got.value) == str(expected.value)


@pytest.mark.parametrize("deterministic", [True, False])
def test_an_error_leaves_out_untouched(gpu, deterministic):
    out = gpu.put(np.zeros(3))
    with pytest.raises(IndexError, match="holds 3 at position 2"):
        st.scatter_add(out, gpu.put([0, 1, 3]), 1.0, deterministic=deterministic)
    gpu.assert_matches(out, np.zeros(3))


@every_op
@pytest.mark.parametrize(("largest", "size"), [(40, None), (40, 50), (9000, None), (9000, 9100)])
def test_plans_change_no_bit(gpu, op, largest, size):
    index, values = skewed_index(900, largest), random_values((900, 4), "f4")
    on_gpu = gpu.put(index.astype("i4"))
    plan = st.ScatterPlan(on_gpu)
    with gpu.current():
        on_gpu[...] = gpu.put(np.int32(-1))  # The plan has its own copy.
    assert (plan.device, plan.size, len(plan)) == (gpu.name, largest, 900)
    got = st.scatter_reduce(plan, gpu.put(values), op, size=size, fill=2)
    gpu.assert_matches(got, st.scatter_reduce(index, values, op, size=size, fill=2))


@pytest.mark.parametrize("size", [None, 4])
def test_plans_move_and_pickle(gpu, size):
    plan = pickle.loads(pickle.dumps(st.ScatterPlan([2, 0, 2], size, device=gpu.number)))
    out = st.scatter_add(gpu.put(np.ones(4)), plan, gpu.put([1.0, 2.0, 4.0]))
    gpu.assert_matches(out, np.array([3.0, 1, 6, 1]))
    back = st.ScatterPlan(plan, device="cpu")
    assert back.device == "cpu"
    assert st.sparse_to_dense(back, [1, 2, 4]).tolist() == [2, 0, 5, 0][: size or 3]


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
def test_single_numbers_move_with_their_keys(host_gpu, monkeypatch, dtype):
    index, values = skewed_index(5000, 300), random_values(5000, dtype)
    given, binding, orders = (
        host_gpu.put((index, values)),
        sys.modules["sptensor._backend.cuda.binding"],
        [],
    )
    fold = binding.fold
    monkeypatch.setattr(binding, "fold", lambda *args: orders.append(args[6]) or fold(*args))
    calls = calls_of(lambda: st.sparse_to_dense(*given))
    assert [name for name in calls if name != "allocate"] == ["extremes", "sort", "search", "fold"]
    assert orders == [None]
    host_gpu.assert_matches(st.sparse_to_dense(*given), st.sparse_to_dense(index, values))

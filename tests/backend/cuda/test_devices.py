"""Choosing a device, missing devices or memory, and sharing a device with other libraries."""

import itertools
import math
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from support import host_cupy
from support.gpus import Lent, skewed_index
from support.samples import COMPLEX32, random_array, random_values, run_python

import sptensor as st


@pytest.mark.parametrize(
    ("binding", "cupy", "message"),
    [
        ("None", "None", "sptensor was built without CUDA"),
        ("built(None, lambda: 1)", "None", "no CUDA driver is installed"),
        (
            "built('12.4', too_old)",
            "None",
            "the CUDA 12.4 driver does not work with this CUDA 13.0",
        ),
        ("built('13.0', lambda: 0)", "None", "the CUDA driver finds no device"),
        ("built('13.0', lambda: 1)", "None", "CuPy, which CUDA needs, cannot be imported"),
        ("built('13.0', lambda: 1)", "Module(__version__='13.6.0')", "CUDA needs CuPy 14"),
        ("built('13.0', lambda: 1, too_old)", "cupy", "this build, for sm_1, cannot run a kernel"),
        ("built('13.0', lambda: 1)", "cupy", "CuPy cannot compile a kernel (no NVRTC)"),
    ],
)
def test_what_is_missing_is_named(binding, cupy, message):
    done = run_python(f"""
        import sys
        from types import SimpleNamespace as Module
        from unittest.mock import MagicMock
        import sptensor as st

        def built(driver, count, probe=lambda stream: None):
            versions = lambda: ("13.0", driver)
            return Module(versions=versions, device_count=count, probe=probe, BUILT_FOR="sm_1")

        cupy = MagicMock(__version__="14.0.0", ndarray=MagicMock)
        cupy.cuda.Device().__exit__.return_value = False
        cupy.empty()[::2].copy.side_effect = OSError("no NVRTC")

        def too_old(*args):
            raise RuntimeError("CUDA error 35")

        sys.modules.update({{"sptensor._backend.cuda.binding": {binding}, "cupy": {cupy}}})
        print(st.cuda.is_available(), st.cuda.device_count())
        st.csr_array((2, 2), device="cuda")
    """)
    assert done.stdout == "False 0\n"
    assert f"RuntimeError: csr_array: cannot use cuda, as {message}" in done.stderr


def test_show_config_agrees_with_device_count(capsys):
    st.show_config()
    assert f"GPUs:          {st.cuda.device_count()}" in capsys.readouterr().out


def test_a_status_becomes_an_error():
    binding = pytest.importorskip("sptensor._backend.cuda.binding")
    with pytest.raises(MemoryError, match="CUDA error 2"):
        binding.check(2)
    with pytest.raises(RuntimeError, match="CUDA error 700"):
        binding.check(700)


def test_the_host_build_is_not_a_gpu(host_gpu):
    assert not st.cuda.is_available()


def test_cuda_means_the_current_device(gpu):
    with gpu.current():
        assert st.coo_array((2,), device="cuda").device == gpu.name


MIXED = [
    lambda a, x, host: st.scatter_add(x, [0], host[:1]),
    lambda a, x, host: st.scatter_add(host, [0], x[:1]),
    lambda a, x, host: st.scatter_add(x, st.ScatterPlan([0]), 1),
    lambda a, x, host: st.sparse_to_dense(np.arange(2), x),
    lambda a, x, host: st.scatter_reduce(np.arange(2), x, "max"),
    lambda a, x, host: st.coo_array((x, (np.arange(2),))),
    lambda a, x, host: st.sparse_tensor(np.arange(2)[None], x),
    lambda a, x, host: st.AssemblyPlan([[0, 1]], (2,)).assemble(x),
    lambda a, x, host: st.matmul(a, x, out=host),
    lambda a, x, host: st.sampled_matmul(a, host[:, None], x[None]),
    lambda a, x, host: st.array_equal(a, np.eye(2)),
    lambda a, x, host: st.tensordot(a, host, 1),
    lambda a, x, host: a @ host,
    lambda a, x, host: host @ a,
    lambda a, x, host: a.to_device("cpu").rmatvec(x),
    lambda a, x, host: a.to_device("cpu") @ x,
    lambda a, x, host: a.toarray(out=np.eye(2)),
    lambda a, x, host: setattr(a, "data", host),
    lambda a, x, host: setattr(a.to_device("cpu"), "data", x),
]


@pytest.mark.parametrize("call", MIXED)
def test_nothing_moves_unasked(gpu, call):
    with pytest.raises(ValueError, match="expected all arrays to be on one device") as error:
        call(gpu.put(st.csr_array(np.eye(2))), gpu.put(np.ones(2)), np.ones(2))
    assert f"is on {gpu.name}" in str(error.value)
    assert "is on the CPU" in str(error.value)


def test_two_gpus_do_not_mix(gpu):
    if not gpu.number:
        pytest.skip("one GPU")
    with pytest.raises(ValueError, match=f"'a' is on cuda:0 and .* 'b' is on {gpu.name}"):
        st.csr_array(np.eye(2), device=0) @ gpu.put(np.ones(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda a, x: a @ a,
        lambda a, x: st.matmul(x, x),
        lambda a, x: a @ x[None, :, None],
        lambda a, x: a.tensordot(x, 1),
        lambda a, x: st.tensordot(a, a),
        lambda a, x: st.einsum("ij,j", a, x),
        lambda a, x: st.array_equal(a, a),
        lambda a, x: st.scatter_softmax([0, 0], x),
    ],
)
def test_what_has_no_kernel_says_so(gpu, call):
    with pytest.raises(NotImplementedError, match=r'to_device\("cpu"\)'):
        call(gpu.put(st.csr_array(np.eye(2))), gpu.put(np.ones(2)))


@pytest.mark.parametrize("dtype", COMPLEX32, ids=str)
def test_complex32_is_refused(gpu, dtype):
    a = st.coo_array(np.ones(2, dtype))
    for call in (lambda: gpu.put(a), lambda: gpu.put(a.astype("c8")).astype(dtype)):
        with pytest.raises(TypeError, match="complex32 cannot go on a GPU"):
            call()


def test_arrays_that_a_kernel_must_not_touch(gpu):
    x = gpu.put(np.zeros(4, "f4"))
    with pytest.raises(ValueError, match="'values' is not aligned"):
        st.scatter_add(x, [0], gpu.put(np.zeros(8, "u1"))[1:5].view("f4"))
    with pytest.raises(ValueError, match="'out' is read-only"):
        st.scatter_add(gpu.cupy.broadcast_to(x, (2, 4)), [0], 1)
    with pytest.raises(TypeError, match="'out' must be a CuPy array or a PyTorch tensor"):
        st.scatter_add(Lent(x), [0], 1)


@pytest.mark.parametrize("shape", [(2**22, 2**22), (2**30,) * 3, (2**62, 2)], ids=str)
def test_too_much_is_a_memory_error(gpu, shape):
    a = st.coo_array(([1.0, 2.0], np.ones((len(shape), 2), int)), shape=shape)
    with pytest.raises(MemoryError, match="toarray"):
        gpu.put(a).toarray()
    with pytest.raises(MemoryError, match="sparse_to_dense"):
        st.sparse_to_dense([0], gpu.put([1.0]), min(a.size, 2**63 - 1))
    gpu.assert_matches(gpu.put(a).coalesce(), a.coalesce())


def test_running_out_of_memory_at_any_point_changes_nothing(host_gpu):
    a, start, index = random_array((5, 6), 40), np.ones((5, 2, 2)), [4, 0, 4]
    b, out = host_gpu.put(a), host_gpu.put(start)
    for change, changed, before, after in (
        (b.sum_duplicates, b, a, a.coalesce()),
        (
            lambda: st.scatter_add(out.T, index, 1, axis=2),
            out,
            start,
            st.scatter_add(start.copy(), index, 1),
        ),
    ):
        for allowed in itertools.count():
            host_cupy.state.allocations_left = allowed
            try:
                change()
                break
            except MemoryError:
                pass
            finally:
                host_cupy.state.allocations_left = math.inf
            host_gpu.assert_matches(changed, before)
        assert allowed > 3
        host_gpu.assert_matches(changed, after)


def test_dlpack_shares_memory_and_gets_our_stream(gpu):
    values, index = Lent(gpu.put([1.0, 2.0])), Lent(gpu.put([[1, 1]]))
    with gpu.current():
        gpu.cupy.cuda.get_current_stream().synchronize()
        with gpu.cupy.cuda.Stream(non_blocking=True) as stream:
            a = st.sparse_tensor(index, values)
            gpu.assert_matches(a.toarray(), np.array([0, 3.0]))
    assert values.streams == index.streams == [stream.ptr]
    assert a.data.data.ptr == values.array.data.ptr


def test_overlap_is_seen_through_dlpack(gpu):
    x = gpu.put([1.0, 2.0, 3.0])
    st.scatter_add(x, [0, 1], Lent(x[:0:-1]))
    st.scatter_add(x[1:], [0, 1], Lent(x[:2]))
    gpu.assert_matches(x, np.array([4.0, 8.0, 7.0]))


@pytest.mark.parametrize("fails", [False, True])
def test_we_wait_for_a_lender_whose_stream_is_unknown(host_gpu, monkeypatch, fails):
    events, values = [], Lent(host_gpu.put([1.0]))
    plan = st.ScatterPlan([0], device=host_gpu.name)
    binding = sys.modules["sptensor._backend.cuda.binding"]
    monkeypatch.setattr(binding, "fold", lambda *args: events.append("fold") or 1 / (not fails))
    monkeypatch.setattr(host_cupy.Stream, "synchronize", lambda self: events.append("wait"))
    with pytest.raises(ZeroDivisionError) if fails else nullcontext():
        st.sparse_to_dense(plan, values)
    assert events == ["fold", "wait"]


def test_work_follows_cupys_current_stream(real_gpu):
    cupy, index, values = real_gpu.cupy, skewed_index(1 << 21, 1000), random_values(1 << 21, "f4")
    with real_gpu.current(), cupy.cuda.Stream(non_blocking=True):
        plan, x = st.ScatterPlan(index, device=real_gpu.name), cupy.array(values)
        for _ in range(201):
            x = -x
        got = st.sparse_to_dense(plan, x)
        real_gpu.assert_matches(got, st.sparse_to_dense(index, -values))


def test_jax_arrays_come_in(real_gpu):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    got = st.sparse_to_dense(jax.numpy.array([1, 1]), jax.numpy.array([2.0, 3.0]))
    assert got.get().tolist() == [0, 5]

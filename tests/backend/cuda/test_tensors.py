"""PyTorch's tensors on a GPU: their memory, their versions and their streams."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest
from support.gpus import HOST_KERNELS, calls_of, disguise_tensors
from support.samples import every_format, random_array

import sptensor as st

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*:UserWarning")

# The kernels that make the host wait, and the sort.
SLOW = {"extremes", "select", "sort"}


@pytest.fixture
def device(gpu, monkeypatch):
    if HOST_KERNELS:
        disguise_tensors(torch, gpu, monkeypatch)
        return "cpu"
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return gpu.name


@pytest.mark.parametrize("name", ["float32", "bfloat16", "int64", "bool", "complex64"])
def test_a_tensor_is_updated_in_place(device, name):
    options = {"dtype": getattr(torch, name), "device": device}
    out, index = torch.zeros(4, 3, **options).T[:, 1:3], torch.tensor([2, 0, 2], device=device)
    assert st.scatter_add(out, index, torch.ones(3, 2, **options)) is out
    assert torch.equal(out, torch.tensor([[1, 1], [0, 0], [2, 2]]).to(**options))
    out = out.contiguous()
    assert st.coo_array((out, index[None])).data.data.ptr == out.data_ptr()


def test_autograd_notices_a_write(device):
    x, saved = torch.ones(2, device=device, requires_grad=True), torch.ones(2, device=device)
    y = (x * saved).sum()
    st.scatter_add(saved, [0], 5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_pending_conjugation_is_applied_or_refused(gpu, device):
    z = torch.tensor([1 + 2j], device=device).conj()
    assert gpu.get(st.sparse_to_dense([0], z)).tolist() == [1 - 2j]
    with pytest.raises(ValueError, match="conjugated view"):
        st.scatter_add(z, [0], 1)


def test_a_tensor_that_needs_a_gradient_is_refused(device):
    with pytest.raises(ValueError, match=r"'values' requires a gradient.*detach"):
        st.sparse_to_dense([0], torch.ones(1, device=device, requires_grad=True))


def test_results_are_in_pytorchs_own_memory(device):
    out = st.torch.scatter(torch.tensor([1, 1], device=device), torch.ones(2, 3, device=device))
    # Memory that PyTorch has only borrowed cannot be resized.
    assert out.untyped_storage().resizable()
    assert out.tolist() == [[0] * 3, [2] * 3]
    assert torch.Tag.cudagraph_unsafe in torch.ops.sptensor.scatter.default.tags


@pytest.mark.parametrize("layout", ["csr", "csc", "bsc"])
def test_batched_tensors_come_in(gpu, device, layout):
    dense = torch.arange(1.0, 17, device=device).reshape(2, 2, 4)
    blocks = (1, 2) if layout == "bsc" else None
    tensor = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    assert gpu.get(st.asarray(tensor)).toarray().tolist() == dense.tolist()


@pytest.mark.parametrize("heads", [(), (2,)], ids=str)
def test_duplicates_are_merged_before_they_meet_infinity(gpu, device, heads):
    a = gpu.put(st.csr_array(([2.0, -1.0], [0, 0], [0, 2])))
    values = torch.tensor([2.0, -1.0], device=device).view(2, *[1] * len(heads)).repeat(1, *heads)
    b = torch.full((1, *heads, 3), torch.inf, device=device)
    assert st.torch.spmm(a, b, values=values).tolist() == b.tolist()


def test_einsum_is_refused(gpu, device):
    with pytest.raises(NotImplementedError, match=r'einsum: .*to_device\("cpu"\)'):
        st.torch.einsum("ij,j", gpu.put(st.eye_array(2)), torch.ones(2, device=device))


@every_format
def test_a_second_step_neither_waits_nor_sorts(host_gpu, device, format):
    a = host_gpu.put(random_array((40, 30), 2000, format=format).coalesce())
    plan = st.ScatterPlan(np.arange(a.nnz) % 7, device=host_gpu.name)
    w, b = (torch.ones(*shape, requires_grad=True) for shape in ((a.nnz,), (30, 4)))

    def step():
        scores = st.torch.sampled_matmul(a, st.torch.spmm(a, b, values=w), b.T)
        (scores.sum() + st.torch.scatter(plan, w).sum()).backward()

    assert "sort" in calls_of(step)
    assert not SLOW & {*calls_of(step)}


def test_a_sparse_tensor_is_validated_only_on_the_way_forward(host_gpu, device):
    a, b = torch.eye(3).to_sparse_csr().requires_grad_(), torch.ones(3, 2, requires_grad=True)
    calls = calls_of(st.torch.spmm(a, b).sum().backward)
    # The one pass that remains reads the order, to rule out duplicates, and checks no bound.
    assert calls.count("extremes") == 1
    assert "compare_neighbours" in calls[: calls.index("extremes")][-2:]


def test_a_small_scatter_is_one_check_and_one_kernel(host_gpu, device):
    out, index, values = torch.zeros(50, 4), torch.arange(100) % 50, torch.ones(100, 4)
    assert calls_of(lambda: st.scatter_add(out, index, values)) == ["extremes", "allocate", "fold"]


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("theirs", [0, 77])
def test_each_stream_waits_for_the_other(host_gpu, monkeypatch, theirs, fails):
    disguise_tensors(torch, host_gpu, monkeypatch).cuda_stream = theirs
    events, binding = [], sys.modules["sptensor._backend.cuda.binding"]
    monkeypatch.setattr(binding, "fold", lambda *args: events.append("fold") or 1 / (not fails))
    monkeypatch.setattr(binding, "follow", lambda *streams: events.append(streams))
    with pytest.raises(ZeroDivisionError) if fails else nullcontext():
        st.sparse_to_dense([0], torch.ones(1))
    assert events == ([(0, 77), "fold", (77, 0)] if theirs else ["fold"])


def test_pytorchs_stream_and_ours_wait_for_each_other(real_gpu, device):
    count = 1 << 22
    with real_gpu.current(), real_gpu.cupy.cuda.Stream(non_blocking=True):
        # With a plan nothing waits on the host, and one long row keeps our stream busy.
        plan = st.ScatterPlan(np.zeros(count, int), device=device)
        with torch.cuda.stream(torch.cuda.Stream(device)):
            out, values = torch.zeros(1, device=device), torch.zeros(count, device=device)
            for _ in range(3):
                torch.cuda._sleep(10**8)
                values.fill_(1)
                st.scatter_add(out, plan, values)
                out += st.torch.scatter(plan, values)
                values.fill_(0)
            assert out.item() == 6 * count

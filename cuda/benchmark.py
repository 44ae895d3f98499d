"""Time sptensor on a GPU beside PyTorch and CuPy: python -P cuda/benchmark.py

Each line gives our median time and each peer's time divided by it, so above 1 means we are ahead.
The share is the least traffic that the operation needs, over that time, against a plain copy's.
"""

import argparse
import statistics
import warnings
from functools import partial

import cupy
import cupyx.scipy.sparse
import torch

import sptensor as st

DEVICE = "cuda"
WIDTHS = (1, 16, 128, 512)
ENTRIES_PER_ROW = 10
BUDGET_MS = 100


def once(call):
    """Return the milliseconds between two CUDA events, which include waiting for the host."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize()
    start.record()
    call()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop)


def median_time(call):
    once(call)  # The first call compiles and allocates.
    times = [once(call)]
    while len(times) < 50 and sum(times) < BUDGET_MS:
        times.append(once(call))
    return statistics.median(times)


def deterministically(call):
    torch.use_deterministic_algorithms(True)
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def draw_index(kind, count, size):
    """Uniform, or skewed: one row takes half, and the rest follow Zipf's law."""
    if kind == "uniform":
        return torch.randint(size, (count,), device=DEVICE)
    ranks = (
        (size ** torch.rand(count, dtype=torch.float64, device=DEVICE)).long().clamp(max=size - 1)
    )
    ranks[torch.rand(count, device=DEVICE) < 0.5] = 0
    return torch.randperm(size, device=DEVICE)[ranks]


def require_close(got, expected):
    """Refuse to time a wrong answer. Long float32 sums in different orders agree only roughly."""
    error = (torch.from_dlpack(got) - expected).abs().max()
    if not error <= 1e-3 * expected.abs().max():
        raise ArithmeticError(f"sptensor and PyTorch differ by {float(error)}")


def scatter_case(kind, count, width):
    size = count // ENTRIES_PER_ROW
    index, shape = draw_index(kind, count, size), (width,) if width > 1 else ()
    values = torch.randn(count, *shape, device=DEVICE)
    out = torch.zeros(size, *shape, device=DEVICE)
    require_close(st.sparse_to_dense(index, values, size), out.index_add(0, index, values))
    spread = index.view(-1, 1).expand(count, width) if shape else index
    index_add = partial(out.index_add_, 0, index, values)
    scatter_add = partial(out.scatter_add_, 0, spread, values)
    ours = {
        "ordered": partial(st.scatter_add, out, index, values),
        "with a plan": partial(st.scatter_add, out, st.ScatterPlan(index, size), values),
        "atomic": partial(st.scatter_add, out, index, values, deterministic=False),
    }
    peers = {
        "index_add_": index_add,
        "scatter_add_": scatter_add,
        "deterministic index_add_": partial(deterministically, index_add),
        "deterministic scatter_add_": partial(deterministically, scatter_add),
        "cupy.add.at": partial(cupy.add.at, *map(cupy.from_dlpack, (out, index, values))),
    }
    return ours, peers, values.nbytes + 4 * count + 8 * width * len(index.unique())


def draw_entries(kind, count):
    size = count // ENTRIES_PER_ROW
    coords = torch.stack([draw_index(kind, count, size), draw_index("uniform", count, size)])
    return coords, torch.randn(count, device=DEVICE), (size, size)


def coalesce_case(kind, count, width):
    coords, _, shape = draw_entries(kind, count)
    tail = (width,) if width > 1 else ()
    values = torch.randn(count, *tail, device=DEVICE)
    a = st.sparse_tensor(coords, values, shape + tail)
    tensor = torch.sparse_coo_tensor(coords, values, shape + tail)
    merged = a.coalesce()
    require_close(merged.data, tensor.coalesce().values())
    peers = {"torch": tensor.coalesce}
    if not tail:
        matrix = cupyx.scipy.sparse.coo_matrix((a.data, a.coords), shape=shape)
        peers["CuPy"] = lambda: matrix.copy().sum_duplicates()
    return {"": a.coalesce}, peers, a.nbytes + merged.nbytes


def draw_matrix(kind, count):
    a = st.sparse_tensor(*draw_entries(kind, count)).tocsr()
    tensor = torch.sparse_csr_tensor(
        *map(torch.from_dlpack, (a.indptr, a.indices, a.data)), a.shape
    )
    return a, tensor


def product_case(kind, count, width):
    a, tensor = draw_matrix(kind, count)
    matrix = cupyx.scipy.sparse.csr_matrix((a.data, a.indices, a.indptr), shape=a.shape)
    dense = torch.randn(a.shape[1], *(width,) * (width > 1), device=DEVICE)
    x = cupy.from_dlpack(dense)
    require_close(a @ x, tensor @ dense)
    peers = {"torch": lambda: tensor @ dense, "CuPy": lambda: matrix @ x}
    return {"": lambda: a @ x}, peers, a.nbytes + 2 * dense.nbytes


def sampled_case(kind, count, width):
    pattern, tensor = draw_matrix(kind, count)
    a, b = (torch.randn(size, width, device=DEVICE) for size in pattern.shape)
    ours = partial(st.sampled_matmul, pattern, a, b.T)
    theirs = partial(torch.sparse.sampled_addmm, tensor, a, b.T, beta=0)
    require_close(ours().data, theirs().values())
    return {"": ours}, {"torch": theirs}, pattern.nbytes + a.nbytes + b.nbytes


def sum_case(kind, count, axis):
    a, tensor = draw_matrix(kind, count)
    matrix = cupyx.scipy.sparse.csr_matrix((a.data, a.indices, a.indptr), shape=a.shape)
    theirs = tensor.values().sum if axis is None else partial(tensor.sum, axis, keepdim=True)
    require_close(a.sum(axis), theirs().to_dense().squeeze())
    peers = {"torch": theirs, "CuPy": partial(matrix.sum, axis)}
    return {"": partial(a.sum, axis)}, peers, a.data.nbytes


def torch_case(kind, count, width):
    """Forward and backward, with a gradient for the dense operand."""
    a, tensor = draw_matrix(kind, count)
    x = torch.randn(a.shape[1], width, device=DEVICE, requires_grad=True)
    grad = torch.randn(a.shape[0], width, device=DEVICE)

    def both_ways(product, matrix):
        return lambda: torch.autograd.grad(product(matrix, x), x, grad)[0]

    ours = {"array": both_ways(st.torch.spmm, a), "tensor": both_ways(st.torch.spmm, tensor)}
    theirs = both_ways(torch.matmul, tensor)
    require_close(ours["array"](), theirs())
    return ours, {"torch": theirs}, 2 * a.nbytes + 4 * x.nbytes


def torch_scatter_case(kind, count, width):
    size = count // ENTRIES_PER_ROW
    index, grad = draw_index(kind, count, size), torch.randn(size, width, device=DEVICE)
    values = torch.randn(count, width, device=DEVICE, requires_grad=True)

    def both_ways(add, index):
        return lambda: torch.autograd.grad(add(index, values), values, grad)

    add, plan = partial(st.torch.scatter, size=size), st.ScatterPlan(index, size)
    index_add = partial(torch.zeros_like(grad).index_add, 0)
    require_close(add(plan, values).detach(), index_add(index, values).detach())
    ours = {"ordered": both_ways(add, index), "with a plan": both_ways(add, plan)}
    return ours, {"index_add": both_ways(index_add, index)}, 2 * (values.nbytes + grad.nbytes)


# Each has its number of entries and its last argument, which is a width or an axis.
BY_WIDTH = [(min(2**24, 2**29 // width), width) for width in WIDTHS]
CASES = {
    "small": (scatter_case, [(1000, 1), (1000, 16), (30_000, 16)]),
    "sum": (sum_case, [(2**24, axis) for axis in (None, 1, 0)]),
    "matmul": (product_case, BY_WIDTH),
    "sampled_matmul": (sampled_case, BY_WIDTH),
    "coalesce": (coalesce_case, BY_WIDTH),
    "scatter_add": (scatter_case, BY_WIDTH),
    "torch.spmm": (torch_case, BY_WIDTH),
    "torch.scatter": (torch_scatter_case, BY_WIDTH),
}


def copy_rate(elements):
    source = torch.zeros(elements, device=DEVICE)
    return 2 * source.nbytes / median_time(partial(torch.empty_like(source).copy_, source))


def report(title, ours, peers, traffic, rate):
    peer_times = {name: median_time(call) for name, call in peers.items()}
    for variant, call in ours.items():
        time = median_time(call)
        ratios = ", ".join(f"{name} {other / time:.2f}" for name, other in peer_times.items())
        print(f"{title} {variant:12}{time:9.3f} ms {traffic / time / rate:5.0%}  {ratios}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, help="run these operations")
    parser.add_argument("--scale", type=float, default=1, help="multiply the sizes")
    options = parser.parse_args()
    if not (st.cuda.is_available() and torch.cuda.is_available()):
        st.show_config()
        raise SystemExit("This needs a GPU that both sptensor and PyTorch can use.")
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    torch.manual_seed(0)
    rate = copy_rate(int(2**28 * options.scale))
    print(f"{torch.cuda.get_device_name()}: a copy moves {rate / 1e6:.0f} GB/s; float32 values")
    failures = 0
    for name in options.only or CASES:
        case, sizes = CASES[name]
        for kind in ("uniform", "skewed"):
            for count, last in sizes:
                count = max(int(count * options.scale), ENTRIES_PER_ROW)
                title = f"{name:15}{kind:8}{count:9} {last!s:5}"
                try:
                    report(title, *case(kind, count, last), rate)
                except Exception as error:
                    failures += 1
                    print(f"{title} FAILED: {error!r}")
                torch.cuda.empty_cache()
                cupy.get_default_memory_pool().free_all_blocks()
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()

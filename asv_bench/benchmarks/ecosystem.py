"""PyTorch, SciPy and pictures. SPTENSOR_BENCH_GRAPH names a .mtx file to use as the graph."""

import importlib
import io
import os

import sptensor as st

from . import inputs, measure


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        raise NotImplementedError from None  # asv skips the benchmark.


def graph():
    path = os.environ.get("SPTENSOR_BENCH_GRAPH")
    return st.csr_array(st.mmread(path), dtype="f4") if path else inputs.matrix("graph", "f4")


def speedup(ours, rivals, leaves, grad):
    """Return how many times as fast forward plus backward is as in the best of the rivals."""
    torch = optional("torch")

    def seconds(forward):
        return measure.best_seconds(lambda: torch.autograd.grad(forward(), leaves, grad))

    return min(map(seconds, rivals)) / seconds(ours)


class TorchScatter:
    params = (["sum", "mean", "max"], [16, 64, 128])
    param_names = ("op", "width")
    unit = "times PyTorch's speed"

    def setup(self, op, width):
        optional("torch")
        self.graph = graph()

    def track_forward_and_backward(self, op, width):
        torch, size = optional("torch"), self.graph.shape[1]
        index = torch.tensor(self.graph.indices, dtype=torch.int64)
        values = torch.tensor(inputs.values(len(index), width), requires_grad=True)
        spread = index[:, None].expand(-1, width)

        def zeros():
            return torch.zeros(size, width)

        def divided(sums):
            return sums / torch.bincount(index, minlength=size).clamp(min=1)[:, None]

        sums = [
            lambda: zeros().index_add_(0, index, values),
            lambda: zeros().scatter_add_(0, spread, values),
        ]
        rivals = {
            "sum": sums,
            "mean": [lambda add=add: divided(add()) for add in sums],
            "max": [lambda: zeros().scatter_reduce_(0, spread, values, "amax", include_self=False)],
        }
        grad = torch.tensor(inputs.values(size, width))
        return speedup(
            lambda: st.torch.scatter(index, values, op, size=size), rivals[op], [values], grad
        )


class TorchProduct:
    params = (["dense", "dense and values"], [16, 64, 128])
    param_names = ("gradients", "width")
    unit = "times PyTorch's speed"

    def setup(self, gradients, width):
        optional("torch")
        self.graph = graph()

    def track_forward_and_backward(self, gradients, width):
        torch, (rows, columns) = optional("torch"), self.graph.shape
        a = self.graph.to_torch().requires_grad_(gradients != "dense")
        b = torch.tensor(inputs.values(columns, width), requires_grad=True)
        rivals = [lambda: torch.sparse.mm(a, b, "sum")]
        if not a.requires_grad:  # Otherwise this makes a dense gradient of the whole matrix.
            rivals.append(lambda: a @ b)
        leaves = [a, b] if a.requires_grad else [b]
        grad = torch.tensor(inputs.values(rows, width))
        return speedup(lambda: st.torch.spmm(a, b), rivals, leaves, grad)


class Exchange:
    params = (["scipy", "torch"], ["coo", "csr"])
    param_names = ("library", "format")

    def setup(self, library, format):
        optional(library)
        self.export = getattr(inputs.matrix("random").asformat(format), f"to_{library}")
        self.theirs = self.export()

    def time_export(self, library, format):
        self.export()

    def time_import(self, library, format):
        st.asarray(self.theirs)


class Pictures:
    params = (["coo", "csr"],)
    param_names = ("format",)

    def setup(self, format):
        self.figure = optional("matplotlib.figure").Figure
        self.array = inputs.tensor(inputs.scaled(10**7), (10**6, 10**6)).asformat(format)

    def time_spy_and_save(self, format):
        figure = self.figure()
        st.spy(self.array, figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    def time_html(self, format):
        self.array._repr_html_()

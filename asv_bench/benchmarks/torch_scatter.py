"""`sptensor.torch_scatter` against the same call in PyTorch's own operators, with its gradient."""

from importlib import import_module

from . import inputs, measure

SHAPES = {"small": (200, 8), "scalars": (2_000_000,), "narrow": (500_000, 4), "wide": (50_000, 64)}


def _plain(op, src, index, size):
    def zeros():
        return src.new_zeros(size, *src.shape[1:])

    column = index.view(-1, *[1] * (src.ndim - 1))
    full = column.expand_as(src)
    if op == "sum":
        return zeros().scatter_add_(0, full, src)
    if op == "mean":
        counts = src.new_zeros(size).scatter_add_(0, index, src.new_ones(len(index)))
        return _plain("sum", src, index, size) / counts.clamp_(min=1).view(-1, *column.shape[1:])
    if op == "max":
        return zeros().scatter_reduce_(0, full, src, "amax", include_self=False)
    terms = (src - _plain("max", src.detach(), index, size).gather(0, full)).exp()
    return terms / _plain("sum", terms, index, size).gather(0, full)


class TorchScatter:
    params = (["sum", "mean", "max", "softmax"], list(SHAPES))
    param_names = ("op", "shape")

    def setup(self, op, shape):
        try:
            self.torch, self.package = map(import_module, ("torch", "sptensor.torch_scatter"))
        except ImportError:
            raise NotImplementedError from None
        count, *tail = SHAPES[shape]
        count = max(inputs.scaled(count), 20)
        self.size = count // 20
        self.index = self.torch.tensor(inputs.index("uniform", count, self.size)).long()
        self.src = self.torch.randn(count, *tail, requires_grad=True)
        self.grad = self.torch.randn_like(self.ours(op, self.src, self.index, self.size))

    def ours(self, op, src, index, size):
        if op == "softmax":
            return self.package.scatter_softmax(src, index, 0, size)
        return self.package.scatter(src, index, 0, None, size, op)

    def step(self, function, op):
        result = function(op, self.src, self.index, self.size)
        return self.torch.autograd.grad(result, self.src, self.grad)

    def time_step(self, op, shape):
        self.step(self.ours, op)

    def track_speedup(self, op, shape):
        theirs = measure.best_seconds(lambda: self.step(_plain, op))
        return theirs / measure.best_seconds(lambda: self.step(self.ours, op))

    track_speedup.unit = "times"

"""Training steps whose cost follows the stored entries: embedding bags, and tensor completion."""

import itertools

import numpy as np

import sptensor as st

from .ecosystem import optional
from .inputs import scaled

ROWS, WIDTH, BAGS, BAG_SIZE = scaled(1_000_000), 64, scaled(4096), 20


class EmbeddingBags:
    params = (["SparseAdam", "SGD"], ["fresh", "fixed"], ["sptensor", "PyTorch"])
    param_names = ("optimizer", "bags", "library")

    def setup(self, optimizer, bags, library):
        torch = optional("torch")
        table = torch.nn.Parameter(torch.ones(ROWS, WIDTH))
        batches = np.random.default_rng(0).integers(0, ROWS, (8, BAGS * BAG_SIZE))
        offsets, ones = np.arange(BAGS + 1) * BAG_SIZE, np.ones(BAGS * BAG_SIZE, "f4")

        def as_matrix(ids):
            return st.csr_array((ones, ids, offsets), shape=(BAGS, ROWS))

        def ours(matrix):
            return st.torch.spmm(matrix, table, sparse_grad=True)

        def theirs(ids):
            starts = torch.from_numpy(offsets[:-1])
            return torch.nn.functional.embedding_bag(ids, table, starts, mode="sum", sparse=True)

        make, self.pool = (as_matrix, ours) if library == "sptensor" else (torch.from_numpy, theirs)
        fresh, fixed = map(make, itertools.cycle(batches)), itertools.repeat(make(batches[0]))
        self.bags = fresh if bags == "fresh" else fixed
        self.optimizer = getattr(torch.optim, optimizer)([table], lr=0.01)
        self.time_step()  # The optimiser allocates its state.

    def time_step(self, *_):
        self.optimizer.zero_grad()
        self.pool(next(self.bags)).square().sum().backward()
        self.optimizer.step()


class TensorCompletion:
    params = ([8, 32], ["sptensor", "PyTorch"])
    param_names = ("rank", "library")

    def setup(self, rank, library):
        torch = optional("torch")
        shape, rng = tuple(map(scaled, (100_000, 50_000, 2000))), np.random.default_rng(0)
        coords = [rng.integers(0, size, scaled(1_000_000)) for size in shape]
        seen = st.coo_array((np.ones(len(coords[0]), "f4"), coords), shape=shape)
        self.factors = [torch.tensor(rng.random((n, rank), "f4")).requires_grad_() for n in shape]

        def ours():
            return st.torch.einsum("ijk,ir,jr,kr->ijk", seen, *self.factors)

        def theirs():
            pairs = zip(self.factors, coords, strict=True)
            u, v, w = (x.index_select(0, torch.from_numpy(index)) for x, index in pairs)
            return (u * v * w).sum(1)

        self.model = ours if library == "sptensor" else theirs
        self.time_forward_and_backward()  # The array keeps its sorts.

    def time_forward_and_backward(self, *_):
        optional("torch").autograd.grad(self.model().square().sum(), self.factors)

    def peakmem_forward_and_backward(self, *_):
        self.time_forward_and_backward()

"""Each share of bandwidth counts the bytes that the kernel asks for, wherever they come from."""

import numpy as np

import sptensor as st

from . import inputs, measure

KINDS = ["random", "graph", "mesh"]


class TimesDense:
    params = (KINDS, [1, 3, 16, 64, 257])
    param_names = ("matrix", "width")

    def setup(self, kind, width):
        self.a = inputs.matrix(kind, "f8" if width == 1 else "f4")
        self.b = inputs.values(self.a.shape[1], width, dtype=self.a.dtype)
        # The matrix, the result or the operand once, and for a matrix a dense row for each entry.
        rows = self.b.nbytes if width == 1 else self.a.nnz * self.b[0].nbytes
        self.nbytes = self.a.nbytes + self.b.nbytes + rows

    def time_product(self, kind, width):
        self.a @ self.b

    def time_transposed(self, kind, width):
        self.a.T @ self.b

    def track_bandwidth(self, kind, width):
        return measure.share_of_bandwidth(lambda: self.a @ self.b, self.nbytes)

    def track_bandwidth_transposed(self, kind, width):
        flipped = self.a.T
        return measure.share_of_bandwidth(lambda: flipped @ self.b, self.nbytes)

    track_bandwidth.unit = track_bandwidth_transposed.unit = "share"


class TimesSparse:
    params = (["graph", "mesh"],)
    param_names = ("matrix",)

    def setup(self, kind):
        self.a = inputs.matrix(kind)

    def square(self):
        return self.a @ self.a

    def time_square(self, kind):
        self.square()

    def track_scratch(self, kind):
        peak, result = measure.peak_bytes(self.square)
        return peak / result.nbytes - 1

    track_scratch.unit = "times the result"

    def track_bandwidth(self, kind):
        products = int(np.diff(self.a.indptr)[self.a.indices].sum())
        # Each product reads an index to count, then an index and a value to fill.
        return measure.share_of_bandwidth(self.square, 16 * products + self.square().nbytes)

    track_bandwidth.unit = "share"


class HeavyRow:
    """A sparse product in which one row has nearly all the multiplications."""

    params = ([200, 10_000], [1, None])
    param_names = ("entries in a right row", "threads")

    def setup(self, length, threads):
        count, columns = inputs.scaled(8_000_000), 100_000
        rows = np.arange(count) // length
        coords = rows, inputs.index("uniform", count, columns)
        self.b = st.csr_array((inputs.values(count, dtype="f8"), coords), (rows[-1] + 1, columns))
        inner = self.b.shape[0]
        self.a = st.vstack([st.eye_array(20, inner), st.csr_array(np.ones((1, inner)))], "csr")
        st.set_num_threads(threads)

    def teardown(self, length, threads):
        st.set_num_threads(None)

    def time_product(self, length, threads):
        self.a @ self.b


class Sampled:
    params = (KINDS,)
    param_names = ("matrix",)

    def setup(self, kind):
        self.pattern = inputs.matrix(kind, "f4")
        self.u = inputs.values(self.pattern.shape[0], 64)

    def time_sampled(self, kind):
        st.sampled_matmul(self.pattern, self.u, self.u.T)

    def track_bandwidth(self, kind):
        nbytes = self.pattern.nbytes + self.u.nbytes + self.pattern.nnz * self.u[0].nbytes
        return measure.share_of_bandwidth(lambda: self.time_sampled(kind), nbytes)

    track_bandwidth.unit = "share"


class Steps:
    """Contractions whose cost depends on their order."""

    params = (["ijk,ia,jb,kc->abc", "ijk,jb,kc->ibc", "mn,no,o->m", "mn,no,oa->ma", "mn,no,om->"],)
    param_names = ("subscripts",)

    def setup(self, subscripts):
        terms = subscripts.split("->")[0].split(",")
        if terms[0] == "ijk":
            shape = inputs.scaled(15_000), 200, inputs.scaled(15_000)
            sparse = inputs.tensor(inputs.scaled(300_000), shape)
        else:
            sparse = inputs.matrix("graph")
        sizes = {**dict(zip(terms[0], sparse.shape, strict=True)), "o": sparse.shape[0]}
        self.operands = [
            sparse
            if len(term) > 1 and {*term} <= {*sizes}
            else inputs.values(*(sizes.get(label, 16) for label in term), dtype="f8")
            for term in terms
        ]

    def time_einsum(self, subscripts):
        st.einsum(subscripts, *self.operands)


class Tensor:
    params = (["ijk,jr,kr->ir", "ijk,ir,kr->jr", "ijk,kr->ijr", "ijk,k->ij"],)
    param_names = ("subscripts",)

    def setup(self, subscripts):
        sizes = {"i": inputs.scaled(100_000), "j": 200, "k": inputs.scaled(100_000), "r": 32}
        terms = subscripts.split("->")[0].split(",")
        shape, *others = (tuple(sizes[label] for label in term) for term in terms)
        self.tensor = inputs.tensor(inputs.scaled(2_000_000), shape).coalesce()
        self.factors = [inputs.values(*shape, dtype="f8") for shape in others]

    def time_einsum(self, subscripts):
        return st.einsum(subscripts, self.tensor, *self.factors)

    def track_bandwidth(self, subscripts):
        rows = self.tensor.nnz * sum(factor[0].nbytes for factor in self.factors)
        nbytes = self.tensor.nbytes + rows + self.time_einsum(subscripts).nbytes
        return measure.share_of_bandwidth(lambda: self.time_einsum(subscripts), nbytes)

    track_bandwidth.unit = "share"

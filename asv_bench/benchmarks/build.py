import numpy as np
import scipy.sparse

import sptensor as st

from . import inputs, measure


class Matrices:
    params = (["random", "graph", "mesh"],)
    param_names = ("matrix",)

    def setup(self, kind):
        self.values, self.coords, self.shape = inputs.triplets(kind)
        self.plan = st.AssemblyPlan(self.coords, self.shape)
        self.csr = self.plan.assemble(self.values)

    def time_csr_from_triplets(self, kind):
        st.csr_array((self.values, self.coords), self.shape)

    def time_assemble(self, kind):
        self.plan.assemble(self.values)

    def time_tocsc(self, kind):
        self.csr.tocsc()


class Coalesce:
    params = ([(2**20,), (20_000, 3000, 50), (2**22,) * 3],)
    param_names = ("shape",)

    def setup(self, shape):
        self.count = inputs.scaled(2_000_000)
        self.array = inputs.tensor(self.count, shape)

    def time_coalesce(self, shape):
        self.array.coalesce()

    def track_peak_memory(self, shape):
        return measure.peak_bytes(self.array.coalesce)[0] / self.array.nbytes

    track_peak_memory.unit = "times the input"

    def track_time_for_ten_times_the_input(self, shape):
        large = inputs.tensor(10 * self.count, shape)
        return measure.best_seconds(large.coalesce) / measure.best_seconds(self.array.coalesce)

    track_time_for_ten_times_the_input.unit = "times"


class SmallBlocks:
    params = (["dense", "coo", "csr", "csc"], ["sptensor", "scipy"])
    param_names = ("blocks", "library")

    def setup(self, form, library):
        self.module = st if library == "sptensor" else scipy.sparse
        self.blocks = list(np.random.default_rng(0).random((2 * inputs.scaled(2500), 3, 3)))
        if form != "dense":
            self.blocks = list(map(getattr(self.module, f"{form}_array"), self.blocks))
        # SciPy takes a list of nothing but dense blocks for one array of more axes.
        self.mixed = [self.module.coo_array(self.blocks[0]), *self.blocks[1:]]
        self.joined = self.mixed if form == "dense" else self.blocks
        self.rows = [self.joined[k : k + 2] for k in range(0, len(self.joined), 2)]

    def time_block_diag(self, form, library):
        self.module.block_diag(self.blocks)

    def time_hstack(self, form, library):
        self.module.hstack(self.joined)

    def time_vstack(self, form, library):
        self.module.vstack(self.joined)

    def time_block_array(self, form, library):
        self.module.block_array(self.rows)


class DenseTail:
    def setup(self):
        self.rows = np.ones((inputs.scaled(1000), 768), "f4")

    def assign(self):
        array = st.coo_array((self.rows[:1], [[0]]), (10**6, 768))
        array[1 : len(self.rows) + 1] = self.rows

    def time_assign_rows(self):
        self.assign()

    def track_peak_memory(self):
        return measure.peak_bytes(self.assign)[0] / self.rows.nbytes

    track_peak_memory.unit = "times the value"


class Dense:
    def setup(self):
        self.csr = inputs.tensor(inputs.scaled(800_000), (inputs.scaled(2000), 10_000)).tocsr()

    def time_toarray(self):
        self.csr.toarray()

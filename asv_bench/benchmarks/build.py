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


class Dense:
    def setup(self):
        self.csr = inputs.tensor(inputs.scaled(800_000), (inputs.scaled(2000), 10_000)).tocsr()

    def time_toarray(self):
        self.csr.toarray()

import sptensor as st

from . import inputs, measure


class Rows:
    params = (["uniform", "skewed", "sorted"], [1, 8, 64, 512])
    param_names = ("index", "width")

    def setup(self, kind, width):
        count = inputs.scaled(min(64_000_000 // width, 8_000_000))
        self.size = count // 10
        self.index, self.values = inputs.index(kind, count, self.size), inputs.values(count, width)
        self.plan = st.ScatterPlan(self.index, self.size)

    def add(self):
        return st.sparse_to_dense(self.index, self.values, self.size)

    def time_add(self, kind, width):
        self.add()

    def time_add_with_plan(self, kind, width):
        st.sparse_to_dense(self.plan, self.values)

    def track_scratch(self, kind, width):
        peak, out = measure.peak_bytes(self.add)
        return (peak - out.nbytes) / len(self.index)

    track_scratch.unit = "bytes for each index"


class Reductions:
    params = (["float32", "bfloat16"],)
    param_names = ("dtype",)

    def setup(self, dtype):
        count = inputs.scaled(1_000_000)
        self.index = inputs.index("uniform", count, count // 10)
        self.values = inputs.values(count, 64, dtype=dtype)

    def time_mean(self, dtype):
        st.scatter_reduce(self.index, self.values, "mean")

    def time_max(self, dtype):
        st.scatter_reduce(self.index, self.values, "max")

    def time_argmax(self, dtype):
        st.scatter_reduce(self.index, self.values, "argmax")

    def time_softmax(self, dtype):
        st.scatter_softmax(self.index, self.values)


class Growth:
    def track_time_for_ten_times_the_input(self):
        def seconds(count):
            index, values = inputs.index("uniform", count, count // 10), inputs.values(count, 64)
            return measure.best_seconds(lambda: st.sparse_to_dense(index, values, count // 10))

        count = inputs.scaled(1_000_000)
        return seconds(10 * count) / seconds(count)

    track_time_for_ten_times_the_input.unit = "times"

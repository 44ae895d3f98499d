import tempfile
from pathlib import Path

import numpy as np

import sptensor as st

from . import inputs, measure
from .ecosystem import optional


class FromTable:
    """Ten million rows with two columns of text ids, against pandas' `factorize` and SciPy."""

    params = (["objects", "arrow", "polars", "parquet"], [10_000, 1_000_000])
    param_names = ("source", "users")
    timeout = 300

    def setup(self, source, users):
        pa, self.pandas, self.sparse = map(optional, ("pyarrow", "pandas", "scipy.sparse"))
        rng, count, columns = np.random.default_rng(0), inputs.scaled(10_000_000), {}
        for name, size in ("user", users), ("item", users // 10):
            ids = pa.array([f"{name}{k}" for k in range(inputs.scaled(size))], pa.large_string())
            columns[name] = ids.take(rng.integers(0, len(ids), count))
        table = pa.table(columns | {"amount": rng.random(count)})
        self.folder = tempfile.TemporaryDirectory()
        if source == "parquet":
            self.table = Path(self.folder.name, "events.parquet")
            optional("pyarrow.parquet").write_table(table, self.table)
        elif source == "polars":
            self.table = optional("polars").from_arrow(table)
        else:
            self.table = table.to_pandas(types_mapper=self.pandas.ArrowDtype)
            if source == "objects":
                self.table = table.to_pandas().astype({"user": object, "item": object})
        self.array, self.labels = self.time_from_table(source, users)

    def teardown(self, source, users):
        self.folder.cleanup()

    def time_from_table(self, source, users):
        return st.from_table(self.table, ["user", "item"], "amount", format="csr")

    def time_pandas_and_scipy(self, source, users):
        frame = self.table
        if source == "parquet":
            frame = self.pandas.read_parquet(frame, dtype_backend="pyarrow")
        elif source == "polars":
            frame = frame.to_pandas(use_pyarrow_extension_array=True)
        coords = [self.pandas.factorize(frame[name])[0] for name in ("user", "item")]
        self.sparse.csr_array((frame["amount"].to_numpy(), coords))

    def track_speedup(self, *case):
        return measure.speedup(
            lambda: self.time_from_table(*case), lambda: self.time_pandas_and_scipy(*case), 3
        )

    track_speedup.unit = "times"

    def time_to_table(self, source, users):
        st.to_table(self.array, self.labels)

import tempfile
from pathlib import Path

import numpy as np

import sptensor as st

from . import inputs, measure
from .ecosystem import optional


class InFolder:
    def path_for(self, name):
        self.folder = tempfile.TemporaryDirectory()
        return Path(self.folder.name, name)

    def teardown(self, *params):
        self.folder.cleanup()


class MatrixMarket(InFolder):
    params = (["real", "integer", "pattern", "symmetric", "gzip"],)
    param_names = ("file",)

    def setup(self, kind):
        self.path = self.path_for("a.mtx.gz" if kind == "gzip" else "a.mtx")
        a = inputs.tensor(inputs.scaled(500_000 if kind == "gzip" else 2_000_000), (200_000,) * 2)
        data = (300 * a.data).astype(int) if kind == "integer" else a.data
        self.array = st.coo_array((data, np.sort(a.coords, axis=0)[::-1]), a.shape)
        self.options = {"pattern": {"field": kind}, "symmetric": {"symmetry": kind}}.get(kind, {})
        self.time_write(kind)

    def time_read(self, kind):
        st.mmread(self.path)

    def time_write(self, kind):
        st.mmwrite(self.path, self.array, **self.options)

    def track_peak_memory(self, kind):
        peak, result = measure.peak_bytes(lambda: st.mmread(self.path))
        return peak / result.nbytes

    track_peak_memory.unit = "times the result"


class Tensors(InFolder):
    def setup(self):
        self.path = self.path_for("a.tns")
        self.array = inputs.tensor(inputs.scaled(2_000_000), (20_000, 3000, 50))
        self.time_write()

    def time_read(self):
        st.read_tns(self.path)

    def time_write(self):
        st.write_tns(self.path, self.array)


class Npz(InFolder):
    params = ([True, False],)
    param_names = ("compressed",)

    def setup(self, compressed):
        self.path = self.path_for("a.npz")
        self.array = inputs.matrix("graph")
        self.time_save(compressed)

    def time_load(self, compressed):
        st.load_npz(self.path)

    def time_save(self, compressed):
        st.save_npz(self.path, self.array, compressed)


class Containers(InFolder):
    params = (["h5ad", "zarr", "h5", "mat"],)
    param_names = ("suffix",)

    def setup(self, suffix):
        optional("zarr" if suffix == "zarr" else "h5py")
        self.path, self.array = self.path_for(f"a.{suffix}"), inputs.matrix("graph")
        self.time_write(suffix)

    def time_read(self, suffix):
        st.read(self.path)

    def time_read_every_hundredth_row(self, suffix):
        st.read(self.path, rows=slice(None, None, 100))

    def time_write(self, suffix):
        st.write(self.path, self.array)


class Edges(InFolder):
    params = (["{}\t{}", "{},{}", "n{},n{}"],)
    param_names = ("line",)

    def setup(self, line):
        self.path, ends = self.path_for("edges.txt"), inputs.matrix("graph").tocoo().coords
        self.path.write_text("\n".join(map(line.format, *ends)))

    def time_read(self, line):
        st.read_edges(self.path, relabel="n" in line)


class TextIds(InFolder):
    """`read_edges` also numbers the ids and builds the graph, while pandas only reads the file."""

    params = ([5000, 200_000], [False, True])
    param_names = ("ids", "weighted")

    def setup(self, ids, weighted):
        self.path, count = self.path_for("edges.csv"), inputs.scaled(1_000_000)
        ends = [inputs.index("uniform", count, ids, seed) for seed in (0, 1)]
        line = "n{},n{},{:.3f}" if weighted else "n{},n{}"
        self.path.write_text("\n".join(map(line.format, *ends, inputs.values(count))))

    def track_speedup(self, ids, weighted):
        pandas = optional("pandas")
        return measure.speedup(
            lambda: st.read_edges(self.path, relabel=True, header=False),
            lambda: pandas.read_csv(self.path, header=None),
            5,
        )

    track_speedup.unit = "times"

"""The examples in examples/, the docstrings and the docs."""

import doctest
import re
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import sptensor as st

ROOT = Path(__file__).parents[1]
CLASSES = (st.csr_array, st.coo_array, st.bsr_array, st.dia_array, st.dok_array, st.lil_array)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "docs/guides/tables.md"]
TEXTS = {name: getattr(st, name).__doc__ or "" for name in st.__all__} | {
    page.name: page.read_text().replace("\n```", "\n\n```") for page in PAGES
}
TEXTS |= {
    f"{owner.__name__}.{name}": getattr(owner, name).__doc__ or ""
    for owner in (st.sparray, st.ScatterPlan, st.AssemblyPlan, st.checks, st.cuda, st.testing)
    for name in getattr(owner, "__all__", dir(owner))
    if not name.startswith("_")
}
TEXTS |= {
    f"{owner.__name__}.{name}": text
    for owner in CLASSES
    for name in dir(owner)
    if not name.startswith("_")
    and (text := getattr(owner, name).__doc__ or "") != TEXTS.get(f"sparray.{name}")
}
TEXTS |= {
    f"linalg.{name}": getattr(st.linalg, name).__doc__
    for name in ("SuperLU", "bicgstab", "cg", "gmres", "norm")
}

sparse_tensors_warn = pytest.mark.filterwarnings("ignore:Sparse (CS|invariant).*:UserWarning")


def run(name, *arguments):
    with mock.patch("sys.argv", [name, *map(str, arguments)]):
        return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_quickstart(capsys):
    run("quickstart")
    assert capsys.readouterr().out.count("the same bits") == 2


@pytest.mark.parametrize("form", [np.asarray, st.coo_array])
@pytest.mark.parametrize("matrix", [[[0, 1j, 2], [3, 0, 0]], [[0, 0]], [1.5, 0, 2]])
def test_quickstart_on_a_file(tmp_path, capsys, form, matrix):
    st.mmwrite(tmp_path / "my.mtx", form(matrix))
    run("quickstart", tmp_path / "my.mtx")
    shown = capsys.readouterr().out
    assert f"shape={np.shape(matrix)}" in shown
    assert shown.count("the same bits") == 2


def test_quickstart_on_a_bad_file(tmp_path):
    (tmp_path / "my.mtx").write_text("1 1 1")
    with pytest.raises(SystemExit, match=r"my\.mtx, line 1: expected a banner"):
        run("quickstart", tmp_path / "my.mtx")


def test_pagerank():
    found = run("pagerank")
    rank, source, target = found["rank"], found["source"], found["target"]
    followed = 0.85 * np.bincount(target, rank[source] / np.bincount(source)[source], len(rank))
    np.testing.assert_allclose(rank, followed + (1 - followed.sum()) / len(rank), atol=1e-9)


def test_poisson():
    assert max(run("poisson")["errors"]) < 1e-3


def test_shortest_paths():
    found = run("shortest_paths")
    roads = found["roads"]
    np.testing.assert_allclose(found["distance"], st.csgraph.dijkstra(roads, indices=0))
    assert (found["hops"] == st.csgraph.dijkstra(roads, indices=0, unweighted=True)).all()
    links = (roads != 0).astype(int)
    assert found["triangles"] == (links @ links @ links).trace() // 6 > 0


def test_text_similarity():
    found = run("text_similarity")
    assert found["agreement"] > 0.95
    assert found["neighbours"].count_nonzero(axis=1).max() == 5


def test_single_cell():
    found = run("single_cell")
    assert sorted(found["markers"].indices) == list(range(40))
    first = found["expression"][found["cluster"] == 0].toarray()
    np.testing.assert_allclose(found["medians"][0].toarray(), np.median(first, axis=0))


def test_recommender():
    found = run("recommender")
    assert found["found"] > 0.9
    assert not (found["suggested"] * found["bought"]).count_nonzero()


def test_labelled_tensor():
    pytest.importorskip("xarray")
    found = run("labelled_tensor")
    assert list(found["suspects"].index) == [(6, 345 * 7, 345)]
    assert found["jumps"].data.nnz == 27 * 2000


def test_the_reference_lists_every_name():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs" / "api.rst").read_text(), re.MULTILINE)
    assert set(st.__all__) - set(listed) == {"__version__"}


def test_cp_decomposition():
    found = run("cp_decomposition")
    model = np.einsum("ir,jr,kr->ijk", *found["factors"], optimize=True)
    np.testing.assert_allclose(model, found["tensor"].toarray(), atol=1e-6)


@sparse_tensors_warn
def test_graph_network():
    pytest.importorskip("torch")
    found = run("graph_network")
    assert found["ours"][-1] < found["ours"][0] / 2
    np.testing.assert_allclose(found["ours"], found["theirs"], rtol=1e-3)


@sparse_tensors_warn
def test_graph_network_on_a_file(tmp_path):
    pytest.importorskip("torch")
    st.mmwrite(tmp_path / "my.mtx", st.eye_array(7, k=1))
    assert run("graph_network", tmp_path / "my.mtx")["adjacency"].values().shape == (7 + 2 * 6,)
    st.mmwrite(tmp_path / "my.mtx", st.eye_array(7, 3))
    with pytest.raises(SystemExit, match="needs a square matrix"):
        run("graph_network", tmp_path / "my.mtx")


@sparse_tensors_warn
@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if ">>>" in text])
def test_documented_example(name):
    for package in re.findall(r">>> (?:import|from) (\w+)", TEXTS[name]):
        pytest.importorskip(package)
    names = {"np": np, "st": st, **vars(st.checks), **vars(st.cuda), **vars(st.testing)}
    names |= {name: getattr(st, name) for name in st.__all__}
    example = doctest.DocTestParser().get_doctest(TEXTS[name], names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0

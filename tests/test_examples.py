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
PAGES = [
    "README.md",
    *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md")),
]
DOCSTRINGS = {name: getattr(st, name).__doc__ or "" for name in st.__all__}
DOCSTRINGS |= {
    f"{owner.__name__}.{name}": getattr(owner, name).__doc__ or ""
    for owner in (st.sparray, st.ScatterPlan, st.AssemblyPlan, st.checks, st.cuda, st.testing)
    for name in getattr(owner, "__all__", dir(owner))
    if not name.startswith("_")
}
DOCSTRINGS |= {
    f"{owner.__name__}.{name}": text
    for owner in CLASSES
    for name in dir(owner)
    if not name.startswith("_")
    and (text := getattr(owner, name).__doc__ or "") != DOCSTRINGS.get(f"sparray.{name}")
}
DOCSTRINGS |= {
    f"linalg.{name}": getattr(st.linalg, name).__doc__
    for name in (
        *("Factorization", "SuperLU", "bicgstab", "cg", "cholesky", "gmres", "lu", "norm"),
        "spsolve_triangular",
    )
}
DOCSTRINGS |= {
    f"Factorization.{name}": member.__doc__
    for name, member in vars(st.linalg.Factorization).items()
    if not name.startswith("_")
}

sparse_tensors_warn = pytest.mark.filterwarnings("ignore:Sparse (CS|invariant).*:UserWarning")


def run(name, *arguments):
    with mock.patch("sys.argv", [name, *map(str, arguments)]):
        return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def run_doctest(name, text, names):
    """Check a text's examples, given these names, and return the names that they leave."""
    for package in re.findall(r">>> (?:import|from) (\w+)", text):
        pytest.importorskip(package)
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert doctest.DocTestRunner().run(example, clear_globs=False).failed == 0
    return example.globs


def run_page(page, until=None, since=""):
    """Check a page, which must import what it uses. `since` and `until` are headings."""
    text = (ROOT / page).read_text("utf-8")
    text = text[text.index(since) : text.index(until) if until else None]
    return run_doctest(page, text.replace("\n```", "\n\n```"), {})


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


def test_the_guide_to_graphs():
    found = run_page("docs/guides/graphs.md", since="## Algorithms as products")
    roads, rank = found["roads"], found["rank"]
    source, target = roads.nonzero()
    followed = 0.85 * np.bincount(target, rank[source] / np.bincount(source)[source], len(rank))
    np.testing.assert_allclose(rank, followed + (1 - followed.sum()) / len(rank), atol=1e-9)
    np.testing.assert_allclose(found["distance"], st.csgraph.dijkstra(roads, indices=0))
    assert (found["hops"] == st.csgraph.dijkstra(roads, indices=0, unweighted=True)).all()
    links = (roads != 0).astype(int)
    assert found["triangles"] == (links @ links @ links).trace() // 6 > 0


def test_the_guide_to_finite_elements():
    found = run_page("docs/guides/finite-elements.md", until="## When the factors do not fit")
    np.testing.assert_allclose(found["u"], np.exp(-0.2 * np.pi**2) * found["start"], 1e-3)


def test_the_guide_to_text():
    found = run_page("docs/guides/text.md")
    assert found["neighbours"].count_nonzero(axis=1).max() == 5
    assert not (found["suggested"] * found["bought"]).count_nonzero()


def test_the_guide_to_single_cells():
    found = run_page("docs/guides/single-cell.md")
    first = found["expression"][found["cluster"] == 0].toarray()
    np.testing.assert_allclose(found["medians"][0].toarray(), np.median(first, axis=0))


def test_the_guide_to_tensors():
    found = run_page("docs/guides/tensors.md", until="## Completion")
    model = np.einsum("ir,jr,kr->ijk", *found["factors"], optimize=True)
    np.testing.assert_allclose(model, found["tensor"].toarray(), atol=1e-6)


def test_the_reference_lists_every_name():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs" / "api.rst").read_text("utf-8"), re.MULTILINE)
    assert set(st.__all__) - set(listed) == {"__version__"}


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
@pytest.mark.parametrize("name", [name for name, text in DOCSTRINGS.items() if ">>>" in text])
def test_docstring(name):
    names = {"np": np, "st": st, **vars(st.checks), **vars(st.cuda), **vars(st.testing)}
    names |= {name: getattr(st, name) for name in st.__all__}
    run_doctest(name, DOCSTRINGS[name], names)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in (ROOT / page).read_text("utf-8")]
)
def test_page(page):
    run_page(page)

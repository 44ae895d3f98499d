"""spy, and the summary that notebooks show."""

import base64
import io
import re

import numpy as np
import pytest
from support.samples import every_format, random_array

import sptensor as st

ODD_ONES = [
    (st.coo_array(np.array(2.0)), [[1]]),
    (st.csr_array([0, 5, 0]), [[0, 1, 0]]),
    (st.csr_array((2, 2)), [[0, 0], [0, 0]]),
    (st.coo_array((0, 2)), [[0, 0]]),
    (st.coo_array(([[1, 2], [3, 4]], ([2, 2],))), [[0, 0], [0, 0], [2, 2]]),
    (st.coo_array(([[1, 2]], ())), [[1, 1]]),
    (st.coo_array(np.ones((1, 2, 3))), [[3, 3]]),
]


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


def drawn(a, ax):
    image = st.spy(a, ax)
    ax.figure.colorbar(image)
    ax.figure.savefig(io.BytesIO(), format="raw")
    return image


def pixels(a):
    image = pytest.importorskip("matplotlib.image")
    png = base64.b64decode(re.search(r'base64,([^"]*)"', a._repr_html_())[1])
    return image.imread(io.BytesIO(png))


@every_format
def test_spy_counts_the_entries_in_each_cell(ax, format):
    a = random_array((1001, 3000), 2**20 + 5000, "i1", format)
    image = drawn(a, ax)
    left, right, bottom, top = image.get_extent()
    counts = image.get_array().filled(0)
    edges = [(top, bottom), (left, right)]
    np.testing.assert_array_equal(counts, np.histogram2d(*a.tocoo().coords, counts.shape, edges)[0])
    assert (ax.get_xlim(), ax.get_ylim()) == ((-0.5, 2999.5), (1000.5, -0.5))


@pytest.mark.parametrize(("a", "counts"), ODD_ONES)
def test_pictures_of_any_rank(ax, a, counts):
    assert drawn(a, ax).get_array().filled(0).tolist() == counts
    np.testing.assert_array_equal((pixels(a) < 1).any(-1), np.array(counts) > 0)


def test_one_entry_shows_in_a_vast_array(ax):
    a = st.coo_array(([1], ([2**62], [0])), shape=(2**63 - 1, 2**40))
    assert drawn(a, ax).get_array().sum() == 1
    assert np.argwhere((pixels(a) < 1).any(-1)).tolist() == [[32, 0]]


@pytest.mark.parametrize("shape", [(4000, 1000), (1000, 4000), (9000, 900), (900, 9000)])
def test_no_cell_is_narrower_than_a_pixel(ax, shape):
    a = st.coo_array(shape)
    cells = drawn(a, ax).get_array().shape
    assert (ax.bbox.size[::-1] > cells).all()
    shown = re.search(r'width="(\d+)" height="(\d+)"', a._repr_html_()).groups()
    assert (np.array(shown[::-1], int) > pixels(a).shape[:2]).all()


def test_fuller_cells_are_darker():
    row = pixels(st.coo_array((np.ones(7), ([1, 2, 2, 3, 3, 3, 3],))))[0]
    assert (np.diff(row.sum(-1)) < 0).all()


def test_spy_defaults_to_the_current_axes():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    assert st.spy(np.eye(2)).axes is pyplot.gca()
    pyplot.close()
    with pytest.raises(TypeError, match="'ax' must be Matplotlib's Axes, not str"):
        st.spy(np.eye(2), "left")


def test_html_has_the_facts():
    a = st.coo_array((np.ones((1000, 2), "f4"), (np.arange(1000),)), shape=(8000, 2))
    facts = dict(re.findall(r"<th [^>]*>(.*?)</th><td [^>]*>(.*?)</td>", a._repr_html_()))
    assert facts == {
        "shape": "(8000, 2)",
        "dense axes": "1",
        "dtype": "float32",
        "format": "coo",
        "device": "cpu",
        "entries": "1,000",
        "density": "12.5%",
        "bytes": "12,000",
    }


def test_html_keeps_a_class_name_as_text():
    html = type("<script>", (st.csr_array,), {})([[1]])._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


@every_format
def test_html_of_an_array_on_a_gpu(gpu, format):
    a = random_array((90, 70), 200, format=format)
    assert gpu.put(a)._repr_html_() == a._repr_html_().replace(">cpu<", f">{gpu.name}<")

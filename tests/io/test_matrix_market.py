import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs
from support.samples import (
    assert_holds,
    assert_same_bits,
    awkward_layouts,
    dense_of,
    every_dtype,
    every_format,
    every_layout,
    random_array,
    random_values,
    wide,
)
from support.text_files import as_file, assert_same_entries, market, written

import sptensor as st

FIELD_DTYPES = {"real": "f8", "integer": "i8", "unsigned-integer": "u8", "complex": "c16"}
MIRRORS = {
    "symmetric": lambda a: a.T,
    "skew-symmetric": lambda a: -a.T,
    "hermitian": lambda a: a.T.conj(),
}


def read(*lines):
    return st.mmread(as_file(market(*lines)))


def dense(a):
    return a if isinstance(a, np.ndarray) else a.toarray()


def widened(values):
    kind = wide(values.dtype).kind
    return values.astype("u8" if values.dtype == "u8" else {"f": "f8", "c": "c16"}.get(kind, "i8"))


def with_symmetry(symmetry, dtype, size=7):
    a = np.random.default_rng(0).integers(-9, 9, (2, size, size)) * np.tri(size, k=-2, dtype=int)
    a = (a[0] + 1j * a[1] if dtype == "c16" else a[0]).astype(dtype)
    return a + MIRRORS[symmetry](a) + np.eye(size, dtype=dtype) * (symmetry != "skew-symmetric")


@pytest.mark.parametrize("form", [np.asarray, sp.coo_array])
@pytest.mark.parametrize("dtype", ["f8", "i8", "c16"])
@pytest.mark.parametrize("symmetry", MIRRORS)
@pytest.mark.parametrize("declared", [True, False])
def test_symmetry_agrees_with_scipy(form, dtype, symmetry, declared):
    a = with_symmetry(symmetry, dtype)
    options = {"symmetry": symmetry} if declared else {}
    ours, theirs = (written(write, form(a), **options) for write in (st.mmwrite, scipy.io.mmwrite))
    allowed = theirs if dtype == "c16" else theirs.replace(b"hermitian", b"symmetric")
    for text, expected in ((ours, allowed), (theirs, theirs)):
        assert st.mminfo(as_file(text)) == scipy.io.mminfo(as_file(expected))
        np.testing.assert_array_equal(dense(scipy.io.mmread(as_file(text), spmatrix=False)), a)
        assert_same_bits(dense(st.mmread(as_file(text))), a)


@pytest.mark.parametrize("field", [*FIELD_DTYPES, "pattern"])
def test_entries_come_in_scipys_order(field, any_threads):
    a = random_array((300, 300), 2000, FIELD_DTYPES.get(field, "f8"))
    lower = sp.coo_array((a.data, np.sort(a.coords, axis=0)[::-1]), a.shape)
    text = written(scipy.io.mmwrite, lower, field=field, symmetry="symmetric")
    expected = st.asarray(scipy.io.mmread(as_file(text), spmatrix=False))
    assert_same_entries(st.mmread(as_file(text)), expected)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["coordinate complex symmetric", "2 2 1", "2 1 1 2"], [[0, 1 + 2j], [1 + 2j, 0]]),
        (["coordinate complex hermitian", "2 2 1", "2 1 1 2"], [[0, 1 - 2j], [1 + 2j, 0]]),
        (["coordinate real symmetric", "2 2 2", "1 2 3", "2 2 4"], [[0, 3.0], [3, 4]]),
        (
            ["coordinate pattern symmetric", "3 3 2", "1 2", "3 1"],
            [[0, 1.0, 1], [1, 0, 0], [1, 0, 0]],
        ),
        (["array integer skew-symmetric", "3 3", 1, 2, 3], [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
        (["array real skew-symmetric", "1 1"], [[0.0]]),
        (["array double general", "2 3", 1, 2, 3, 4, 5, 6], [[1.0, 3, 5], [2, 4, 6]]),
        (["array real general", "0 3"], np.zeros((0, 3))),
        (["coordinate integer general", "2 0 0"], np.zeros((2, 0), int)),
        (["coordinate real general", "1e0 2.0 1", "1.0 2e+00 5"], [[0, 5.0]]),
        (["vector coordinate integer general", "3 2", "3 4", "3 1"], [0, 0, 5]),
        (["vector array real general", "2", 7, 8], [7.0, 8]),
        (["tensor coordinate real general", "1 1 2 1", "1 1 2 9"], [[[0, 9.0]]]),
    ],
)
def test_reading(lines, expected):
    a = read(*lines)
    assert type(a) is (st.coo_array if "coordinate" in lines[0] else np.ndarray)
    assert_same_bits(dense(a), np.array(expected))


def test_mminfo_reads_only_the_header():
    text = market("vector coordinate integer general", "% a", "5 9", "no entry")
    assert st.mminfo(as_file(text)) == (5, 1, 9, "coordinate", "integer", "general")
    with pytest.raises(ValueError, match=r"line 2: the shape \(1, 2, 3\)"):
        st.mminfo(as_file(market("tensor coordinate real general", "1 2 3 0")))


@pytest.mark.parametrize(("size", "dtype"), [(2**31, "i4"), (2**31 + 1, "i8"), (2**63 - 1, "i8")])
def test_long_axes(size, dtype):
    a = read("coordinate real general", f"{size} 2 1", f"{size} 2 1")
    assert (a.shape, a.row.dtype, a.row[0]) == ((size, 2), dtype, size - 1)
    assert_same_entries(st.mmread(as_file(written(st.mmwrite, a))), a)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["coordinate real"], "line 1: the banner must name"),
        (["sparse real general"], "line 1: the format is 'sparse'"),
        (["coordinate float general"], "line 1: the field is 'float'"),
        (["array pattern general"], "line 1: .* pattern"),
        (["coordinate real general", "% a"], "line 3: the file ends"),
        (["coordinate real general", "2 2"], "line 2: expected .* number of entries"),
        (["coordinate real general", "2 -2 0"], "line 2: .*'-2' is not a whole number"),
        (["coordinate real general", f"2 {2**63} 0"], "line 2: .* 2\\*\\*63 - 1"),
        (["coordinate real symmetric", "2 3 0"], "line 2: .* square"),
        (["coordinate real general", "2 2 3", "1 1 1"], "line 2: .* 3 entries, but the file has 1"),
        (["coordinate real general", "2 2 3", *["1 1 1"] * 4], "3 entries, but the file has 4"),
        (["array real symmetric", "2 2", 1, 2, 3, 4], "3 entries, but the file has 4"),
        (["array real general", f"0 {2**62}"], "line 2: NumPy cannot hold"),
        (["array real general", "2 1", "1 2"], "line 3: expected a value, but found '1 2'"),
        (["coordinate real general", "2 2 1", "1 3 1"], "line 3: .*'3' .* axis 1 has size 2"),
        (["coordinate real general", "2 2 1", "0 1 1"], "line 3: .*'0' .* start at 1$"),
        (["coordinate real general", "2 2 1", "-1 1 1"], "line 3: .*'-1' .* start at 1$"),
        (["coordinate real general", "2 2 1", f"{2**64 + 1} 1 1"], "line 3: .* out of range"),
        (["coordinate real general", "2 2 1", "1.5 1 1"], "line 3: .*'1.5' is not a whole"),
        (
            ["coordinate real general", "2 2 1", "1 1", "1"],
            "line 3: expected 2 indices and a value",
        ),
        (["coordinate real general", "2 2 1", "1 1 1 1"], "line 3: .* found '1 1 1 1'"),
        (["coordinate real general", "2 2 1", "1,1,1"], "line 3: .* spaces or tabs"),
        (["coordinate pattern general", "2 2 1", "1 1 1"], "line 3: .* no value"),
        (["coordinate complex general", "2 2 1", "1 1 1"], "line 3: .* an imaginary part"),
        (["coordinate complex general", "2 2 1", "1 1 1 x"], "line 3: the value 'x'"),
        (["coordinate integer skew-symmetric", "2 2 1", f"2 1 {-(2**63)}"], "negative"),
        (["array unsigned-integer skew-symmetric", "2 2", 1], "negative"),
    ],
)
def test_bad_file(lines, message):
    with pytest.raises(ValueError, match=message):
        read(*lines)


@pytest.mark.parametrize(
    ("text", "found"), [("", "the end of the file"), ("% a\n", "the end"), ("1 1 1\n", "'1 1 1'")]
)
def test_no_banner(text, found):
    with pytest.raises(ValueError, match=f"expected a banner .* but found {found}"):
        st.mmread(as_file(text))


def test_spmatrix():
    text = market("coordinate real general", "1 1 0")
    assert type(st.mmread(as_file(text), spmatrix=False)) is st.coo_array
    with pytest.raises(ValueError, match="'spmatrix'"):
        st.mmread(as_file(text), spmatrix=True)


@every_format
@every_dtype
def test_round_trip_keeps_the_sums_of_duplicates(format, dtype):
    a = random_array((6, 5), 60, dtype, format)
    assert_holds(st.mmread(as_file(written(st.mmwrite, a))), widened(dense_of(a)))


@every_dtype
@pytest.mark.parametrize("shape", [(3, 4), (5,), (0, 2), (1, 1)])
def test_dense_round_trip(dtype, shape):
    a = random_values(shape, dtype)
    assert_same_bits(st.mmread(as_file(written(st.mmwrite, a))), widened(a))


@every_layout
def test_dense_layouts(layout):
    a = random_values((3, 4), "f8")
    assert written(st.mmwrite, awkward_layouts(a)[layout]) == written(st.mmwrite, a.tolist())


@pytest.mark.parametrize(("shape", "tail"), [((9,), ()), ((4,), (3,)), ((), (2, 3))])
def test_vectors_and_dense_tails(shape, tail):
    a = random_array(shape, 5, tail=tail)
    assert_holds(st.mmread(as_file(written(st.mmwrite, a))), dense_of(a))


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "lil", "dok"])
def test_scipys_arrays_are_written(format):
    a = sp.coo_matrix([[0, 1.5, 0], [2, 0, 3]])
    assert_holds(st.mmread(as_file(written(st.mmwrite, a.asformat(format)))), a.toarray())


@given(hs.lists(hs.sampled_from([0.0, -0.0, 1.0, -1.0, np.nan]), min_size=8, max_size=8))
def test_finding_a_symmetry_changes_no_bit(numbers):
    for a in (np.reshape(numbers[:4], (2, 2)), np.array(numbers).view(complex).reshape(2, 2)):
        assert_same_bits(st.mmread(as_file(written(st.mmwrite, a))), a)
        full = st.coo_array((a.ravel(), np.indices((2, 2)).reshape(2, -1)))
        assert_same_entries(st.mmread(as_file(written(st.mmwrite, full))).coalesce(), full)


@pytest.mark.parametrize(("symmetry", "found"), [("AUTO", "general"), (None, "symmetric")])
def test_only_none_looks_for_symmetry_in_a_large_matrix(symmetry, found):
    text = written(st.mmwrite, sp.eye_array(100), symmetry=symmetry)
    assert st.mminfo(as_file(text))[-1] == found


def test_duplicates_that_have_no_negatives():
    a = st.coo_array(([-(2**63), 2**63 - 1, 1], ([1, 1, 0], [0, 0, 1])))
    assert st.mmread(as_file(written(st.mmwrite, a))).toarray().tolist() == [[0, 1], [-1, 0]]


@pytest.mark.parametrize("row", [2, 3, 4, 5])
def test_a_position_on_both_sides_is_refused(row):
    with pytest.raises(ValueError, match=rf"both \({row}, 1\) and \(1, {row}\)"):
        read("coordinate pattern symmetric", "6 6 4", f"1 {row}", "6 6", "6 2", f"{row} 1")


def test_a_lower_triangle_may_be_declared_symmetric():
    text = written(st.mmwrite, st.coo_array([[1, 0], [2, 3]]), symmetry="Symmetric")
    assert st.mmread(as_file(text)).toarray().tolist() == [[1, 2], [2, 3]]


@pytest.mark.parametrize("form", [np.asarray, st.coo_array])
@pytest.mark.parametrize(
    ("a", "field", "expected"),
    [
        ([[0, 2.0]], "integer", [[0, 2]]),
        ([[0, 2]], "real", [[0, 2.0]]),
        ([[np.nan, 2]], "complex", [[complex(np.nan), 2]]),
        ([[np.nan, 2 + 0j]], "real", [[np.nan, 2]]),
        ([[0, 2.5]], "pattern", [[0, 1.0]]),
    ],
)
def test_field(form, a, field, expected):
    text = written(st.mmwrite, form(a), field=field)
    assert st.mminfo(as_file(text))[4] == field
    assert_same_bits(dense(st.mmread(as_file(text))), np.array(expected))


@pytest.mark.parametrize(("field", "expected"), [("integer", 3), ("pattern", 1)])
def test_duplicates_are_merged_before_a_change_of_field(field, expected):
    a = st.coo_array(([1.5, 1.5], ([0, 0], [1, 1])))
    assert st.mmread(as_file(written(st.mmwrite, a, field=field))).data.tolist() == [expected]


@pytest.mark.parametrize("precision", [0, 1, 4, 17])
def test_precision_is_scipys(precision):
    a = random_values((3, 4), "c16")
    ours, theirs = (written(w, a, precision=precision) for w in (st.mmwrite, scipy.io.mmwrite))
    assert ours == theirs


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\u2028"])
def test_a_comment_stays_a_comment(end):
    text = written(st.mmwrite, [[1, 2]], comment=f"größe{end}9 9{end}{end}%%MatrixMarket")
    assert text.decode().split("\n")[1:6] == ["%größe", "%9 9", "%", "%%%MatrixMarket", "1 2"]
    assert st.mmread(as_file(text)).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("a", "options", "error", "message"),
    [
        ([[[1]]], {}, ValueError, "1 or 2 dimensions"),
        (st.coo_array((2, 2, 2)), {}, ValueError, "write_tns"),
        ([["a"]], {}, TypeError, "argument #2 'a' has dtype"),
        ([[1]], {"field": "float"}, ValueError, "'field' is 'float'"),
        ([[2.5]], {"field": "integer"}, ValueError, "holds 2.5"),
        ([[np.nan]], {"field": "integer"}, ValueError, "holds nan"),
        ([[2.0**63]], {"field": "integer"}, ValueError, "holds 9.2"),
        ([[2.0**64]], {"field": "unsigned-integer"}, ValueError, "holds 1.8"),
        ([[2**63 - 1]], {"field": "real"}, ValueError, f"holds {2**63 - 1}"),
        ([[-1]], {"field": "unsigned-integer"}, ValueError, "holds -1"),
        ([[2**60 + 1]], {"field": "real"}, ValueError, f"holds {2**60 + 1}"),
        ([[1j]], {"field": "real"}, ValueError, "holds 1j"),
        ([[1]], {"precision": -1}, ValueError, "'precision'"),
        ([[1]], {"comment": 1}, TypeError, "'comment'"),
        ([[1]], {"comment": "a" * 2**20}, ValueError, "'comment'"),
        ([[1]], {"comment": "\0"}, ValueError, "'comment'"),
        ([[1]], {"symmetry": "upper"}, ValueError, "must be one of"),
        ([[1, 1]], {"symmetry": "symmetric"}, ValueError, "is not so"),
        ([[1, 2], [3, 4]], {"symmetry": "symmetric"}, ValueError, "is not so"),
        (st.coo_array([[1, 2], [0, 4]]), {"symmetry": "symmetric"}, ValueError, "is not so"),
        (st.coo_array([[1, 0], [2, 0]]), {"symmetry": "skew-symmetric"}, ValueError, "is not so"),
        ([[1j]], {"symmetry": "hermitian"}, ValueError, "is not so"),
    ],
)
def test_bad_arguments_write_nothing(a, options, error, message):
    file = io.BytesIO()
    with pytest.raises(error, match=message):
        st.mmwrite(file, a, **options)
    assert not file.getvalue()


@pytest.mark.parametrize(
    ("a", "field", "symmetry", "banner"),
    [
        ([[1.5, 2], [2, 0]], None, "hermitian", "real symmetric"),
        ([[1, 2], [2, 0]], None, "hermitian", "integer symmetric"),
        ([[0, 0], [2, 0]], "pattern", "skew-symmetric", "pattern symmetric"),
        ([[0, -2j], [2j, 0]], "pattern", "hermitian", "pattern symmetric"),
        ([[0, -2j], [2j, 0]], None, "hermitian", "complex hermitian"),
    ],
)
def test_only_banners_that_the_format_allows(a, field, symmetry, banner):
    text = written(st.mmwrite, st.coo_array(a), field=field, symmetry=symmetry)
    assert " ".join(st.mminfo(as_file(text))[4:]) == banner

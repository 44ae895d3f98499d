import io
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import assert_holds, dense_of, every_dtype, random_array
from support.text_files import as_file, assert_same_entries, buffers_of, market, written

import sptensor as st

BODY = "1 2 1 1.5\n2 1 3 -4\n"


def read(text, **options):
    return st.read_tns(as_file(text), **options)


@pytest.mark.parametrize(
    ("header", "shape"),
    [
        ("", (2, 2, 3)),
        ("# a\n\n", (2, 2, 3)),
        ("3\n4 5 6\n", (4, 5, 6)),
        ("sptensor\n3 \n% a\n4 5 6 \n2 \n", (4, 5, 6)),
        (market("tensor coordinate real general", "4 5 6 2"), (4, 5, 6)),
    ],
)
@pytest.mark.parametrize("dtype", [None, "f4"])
def test_dialects(header, shape, dtype):
    expected = st.coo_array(([1.5, -4], ([0, 1], [1, 0], [0, 2])), shape, dtype)
    assert_same_entries(read(header + BODY, dtype=dtype), expected)
    assert_same_entries(read(header + BODY, dtype=dtype, shape=shape), expected)


def test_base_and_shape():
    a = read("0 1 5\n", base=0, shape=(3, 2))
    assert a.toarray().tolist() == [[0, 5], [0, 0], [0, 0]]
    assert written(st.write_tns, a, base=0) == b"# sptensor shape=3,2 base=0\n0 1 5\n"
    assert read(written(st.write_tns, a), shape=(1, 9)).shape == (1, 9)
    assert read("1 2\n1 3\n2 3\n", shape=(2,)).toarray().tolist() == [5, 3]
    assert read("1 2\n2 3.5\n").toarray().tolist() == [2, 3.5]
    assert_holds(read("# none", shape=(2, 3)), np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("header", "start"),
    [(None, ""), ("parti", "3\n2 2 3\n"), ("toolbox", "sptensor\n3\n2 2 3\n2\n")],
)
def test_what_is_written(header, start):
    text = written(st.write_tns, read(BODY), header=header, comment="a\n1 1 1 1")
    assert text.decode() == f"#a\n#1 1 1 1\n{start}{BODY}"


@pytest.mark.parametrize(("header", "base"), [(None, 1), (None, 0), ("toolbox", 0), ("parti", 1)])
@pytest.mark.parametrize("comment", [None, " sptensor shape=9,9 base=0"])
@pytest.mark.parametrize(
    "dense",
    [np.pad([[2]], [(1, 2), (1, 3)]), np.eye(2), np.zeros((2, 3)), np.zeros((0, 0)), [4, 7]],
)
def test_the_shape_and_the_base_are_kept(dense, header, base, comment):
    text = written(st.write_tns, dense, header=header, base=base, comment=comment)
    assert_holds(read(text), np.array(dense, float))


def test_a_declaration_that_was_stored():
    a = st.read_tns(Path(__file__).parents[1] / "fixtures" / "tns-1" / "declared.tns")
    assert_same_entries(a, st.coo_array(([2.5], ([1], [2])), (4, 5)))


@every_dtype
@pytest.mark.parametrize(("shape", "tail"), [((9,), ()), ((3, 4, 2, 2), ()), ((3,), (2, 2))])
def test_round_trip(dtype, shape, tail):
    a = random_array(shape, 40, dtype, tail=tail)
    assert_holds(read(written(st.write_tns, a, header="parti"), dtype=dtype), dense_of(a))


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 64])
def test_numpy_agrees(rank, any_threads):
    a = random_array((10**9, *[10**k for k in range(8)] * 8)[:rank], 300)
    text = written(st.write_tns, sp.coo_array((a.data, a.coords), a.shape))
    table = np.column_stack([*np.add(a.coords, 1), a.data])
    np.testing.assert_array_equal(np.loadtxt(as_file(text)), table)
    assert_same_entries(read(written(np.savetxt, table), shape=a.shape), a)


@pytest.mark.parametrize("buffer", [8, 1000])
@pytest.mark.parametrize("last", [2**31, 2**31 + 1, 2**63 - 1])
def test_indices_widen_when_they_must(buffer, last):
    with buffers_of(buffer):
        a = read("1 2 3\n" * 5 + f"4 {last} 5\n")
    assert_same_entries(a, st.coo_array(([3.0] * 5 + [5], ([0] * 5 + [3], [1] * 5 + [last - 1]))))


@pytest.mark.parametrize("buffer", [8, 1000])
def test_an_integer_is_never_rounded_unasked(buffer):
    large, many = 2**60 + 1, "1 7.0\n" * 5
    vector = partial(read, shape=(2,))
    with buffers_of(buffer):
        assert vector(f"{many}2 {large}\n").data.tolist() == [7] * 5 + [large]
        assert vector(f"{many}2 {large - 1}\n").dtype == np.float64
        assert vector(f"2 {large}\n", dtype=float).data.tolist() == [2**60]
        assert vector(f"2 -00{2**70}\n").data.tolist() == [-(2**70)]
        for text in (f"1 .5\n{many}2 {large}\n", f"1 1\n{many}2 {large}\n{many}1 .5\n"):
            with pytest.raises(ValueError, match=f"line 7: .* round the value '{large}'.*dtype="):
                read(text)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no entries; pass shape="),
        ("# a\n1 2\n1 3\n2 3\n", {}, "line 2: .* call read_edges .* pass shape="),
        (f"1 1 1\n1 2 {2**64 + 1}\n", {}, "line 2: float64 would round"),
        (f"1 1 {10**30}\n", {}, "line 1: float64 would round"),
        (market("coordinate complex general", "1 1 1", "1 1 0 1e999"), {}, "line 3: .*'1e999'"),
        ("# sptensor shape=2,2 base=1\n3 1 1\n", {}, "line 2: .* axis 0 has size 2"),
        ("# sptensor shape=2,2 base=0\n", {"base": 1}, "line 1: 'base' is 1, but the file"),
        (f"# sptensor shape={2**63} base=1\n", {}, "line 1: no axis can be longer"),
        ("1 1 1\n1 0 1\n", {}, "line 2: the index '0' .* pass base=0"),
        ("1 -1 1\n", {"base": 0}, "line 1: .* start at 0$"),
        (f"{2**63} 1\n", {}, "line 1: .* 2\\*\\*63 - 1"),
        (BODY, {"shape": (2, 2, 2)}, "line 2: the index '3' .* axis 2 has size 2"),
        (BODY, {"shape": (2, 2)}, "line 1: expected 2 indices and a value"),
        (BODY + "1 1 1\n", {}, "line 3: expected 3 indices and a value"),
        ("3\n2 2 2\n" + BODY, {}, "line 4: the index '3' .* axis 2 has size 2"),
        ("3\n2 2\n" + BODY, {}, "line 2: expected a shape of 3 sizes"),
        ("3\n2 2 3\n" + BODY, {"shape": (4, 4, 4)}, r"\(4, 4, 4\), but the header has \(2, 2, 3\)"),
        ("sptensor\n3\n2 2 3\n5\n" + BODY, {}, "line 4: .* 5 entries, but the file has 2"),
        ("sptensor\n3\n2 2 3\n" + BODY, {}, "line 4: expected the number of entries"),
        ("0\n", {}, "line 1: the rank is 0"),
        ("1000000000000\n", {}, "line 1: the rank is 1000000000000, but must be from 1 to 64"),
        ("1 " * 66, {}, "line 1: the rank is 65"),
        ("tensor\n1\n2\n1\n2\n", {}, "a dense tensor, not a sparse tensor"),
        ("matrix\n", {}, "a dense matrix, not a sparse tensor"),
        ("ktensor\n", {}, "Kruskal tensor, not a sparse tensor"),
        (market("array real general", "1 1", 1), {}, "a dense array"),
        (market("coordinate pattern general", "1 1 0"), {"dtype": int}, "'dtype' is int64"),
        ("1,1,1\n", {}, "line 1: .* separated by spaces or tabs"),
        ("i j value\n1 1 1\n", {}, "line 1: the index 'i' is not a whole number"),
        ("1 1+2j\n", {}, "line 1: .* pass a complex dtype="),
        ("1 1+j\n", {"dtype": complex}, "line 1: .* not a number"),
        (BODY, {"base": 2}, "'base' is 2"),
        (BODY, {"shape": ()}, "'shape' has 0 dimensions"),
    ],
)
def test_bad_file(text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((), {}, "0 dimensions"),
        ((1,) * 65, {}, "65 dimensions"),
        ((2,), {"header": True}, "'header'"),
    ],
)
def test_bad_write(shape, options, message):
    with pytest.raises(ValueError, match=message):
        written(st.write_tns, st.coo_array(shape), **options)


@pytest.mark.parametrize(
    ("word", "base"), [("indices-start-at-zero", 0), ("Indices-Start-At-One", 1)]
)
def test_a_header_may_state_its_base(word, base):
    text = f"sptensor {word}\n2 \n2 3 \n1 \n{1 + base} {2 + base} 7.0e+00\n"
    for given in None, base:
        assert st.read_tns(io.StringIO(text), base=given).toarray().tolist() == [[0] * 3, [0, 0, 7]]
    with pytest.raises(ValueError, match=f"line 1: 'base' is {1 - base}, but the header says"):
        st.read_tns(io.StringIO(text), base=1 - base)
    with pytest.raises(ValueError, match="line 1: expected 'indices-start-at-zero'"):
        st.read_tns(io.StringIO(text.replace(word, "binary")))

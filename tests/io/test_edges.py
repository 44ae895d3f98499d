import gzip
import io

import numpy as np
import pytest
from support.text_files import as_file, assert_same_entries, buffers_of

import sptensor as st

WEIGHTED = st.coo_array(([0.5, -2, 7], ([0, 30, 0], [4, 1, 4])), shape=(31, 31))
VARIANTS = [
    "0 4 0.5\n30 1 -2\n0 4 7\n",
    "# Nodes: 4, Edges: 3\n# From\tTo\n0\t4\t0.5\n30\t\t1\t-2\n0\t4\t7",
    "% asym weighted\n% 3 31 31\n0 4\t.5 \n\n 30  1 -2 # a, b\n0 4 7e0\n",
    "\ufeffsource,target,weight\r\n0,4,0.5\r\n30,1,-2\r\n,,\r\n0,4,7\r\n",
    "sep=;\nvon;nach;Länge in m\r0;4;0.5\r30;1;-2\r0;4;7\r",
    '"From node","To node","w"\n"0","4","0.5"\n"30","1","-2"\n"0","4","7"\n',
    "0, 4, 0.5,\n30 , 1 , -2,\n0,4,7,,\n",
    "u v w\n0.0 4.0 0.5\n3e1 1 -2\n0 4 7\n",
    "0,\t4,\t0.5\n30,\t1,\t-2\n0,\t4,\t7\n".encode("utf-16"),
]


def read(text, **options):
    return st.read_edges(as_file(text), **options)


@pytest.mark.parametrize("text", VARIANTS)
@pytest.mark.parametrize("buffer", [8, 1 << 16])
def test_variants_read_like_the_clean_file(text, buffer):
    with buffers_of(buffer):
        assert_same_entries(read(text), WEIGHTED)
        a, ids = read(text, relabel=True)
    assert (ids.dtype, ids.tolist()) == (np.int64, [0, 1, 4, 30])
    np.testing.assert_array_equal(a.toarray(), WEIGHTED.toarray()[np.ix_(ids, ids)])


@pytest.mark.parametrize(
    ("text", "ids", "dense"),
    [
        ("b a\na b\n", ["a", "b"], [[0, 1], [1, 0]]),
        ("Source,Target\nRoute 66, é\n", ["Route 66", "é"], [[0, 1], [0, 0]]),
        ('x;y;w\n"a; ""b""";#c;2\n# note\n\n', ["#c", 'a; "b"'], [[0, 0], [2, 0]]),
        ("New York\tLA\t\t3\n", ["LA", "New York"], [[0, 0], [3, 0]]),
        ("007 7\n", ["007", "7"], [[0, 1], [0, 0]]),
        ("-5 3 1.05\n", [-5, 3], [[0, 1.05], [0, 0]]),
        (f"{2**62} 9\n", [9, 2**62], [[0, 0], [1, 0]]),
        ("left,right\n10,9\n", [9, 10], [[0, 0], [1, 0]]),
        ("# nothing\n", [], []),
    ],
)
def test_relabel(text, ids, dense):
    a, found = read(text, relabel=True)
    assert (found.tolist(), a.toarray().tolist()) == (ids, dense)


def test_many_text_ids():
    rng = np.random.default_rng(0)
    ends, weights = rng.integers(100, 999, (2, 10_000)), rng.random(10_000)
    text = "".join(f"n{i},n{j},{w}\n" for i, j, w in zip(*ends, weights, strict=True))
    a, ids = read(text, relabel=True)
    assert [[int(name[1:]) for name in ids[index]] for index in a.coords] == ends.tolist()
    assert a.data.tolist() == weights.tolist()
    with pytest.raises(ValueError, match="line 10002: the weight 'x'"):
        read(text + "\na,b,x", relabel=True)


def test_shape_base_and_files(tmp_path):
    assert read("1 2\n", base=1, shape=(1, 3)).toarray().tolist() == [[0, 1, 0]]
    assert (read("").shape, read("a b\n").shape, read(f"0 {2**40}").shape[0]) == (
        (0, 0),
        (0, 0),
        2**40 + 1,
    )
    for name in ("a.tsv.gz", "out.graph.gz"):
        (tmp_path / name).write_bytes(gzip.compress(VARIANTS[1].encode()))
        assert_same_entries(st.read(tmp_path / name), WEIGHTED)
    assert_same_entries(st.read_edges(io.StringIO(VARIANTS[3])), WEIGHTED)


def test_symmetric_counts_each_edge_once():
    a = read("0 1 2\n1 0 2\n2 2 5\n0 2 1\n0 2 3\n", symmetric=True)
    assert a.toarray().tolist() == [[0, 2, 4], [2, 0, 0], [4, 0, 5]]
    assert read("", symmetric=True).shape == (0, 0)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 2 1 1700000000\n", {}, "line 1: .*further columns are not read"),
        ("1,2,3\n1,2,3,4\n", {}, "line 2: .*further columns are not read"),
        ("a b 1\na b 1 2\n", {"relabel": True}, "line 2: .*further columns"),
        ("1 2\n1 2 3\n", {}, "line 2: expected two ids, as on the first line"),
        ("1 2 3\n1 2\n", {}, "line 2: expected two ids and a weight"),
        ("1\n", {}, "line 1: expected two ids"),
        ("1,2\n3,,4\n", {}, "line 2: a field is empty"),
        ("1;2\n;3;4\n", {}, "line 2: a field is empty"),
        ("a,b\n,c\n", {"relabel": True}, "line 2: a field is empty"),
        ("1;2;0,5\n", {}, "'0,5' is not a number; numbers take a decimal point"),
        ("1 2 0,5\n", {}, "decimal point"),
        ("a b 0,5\n", {"relabel": True}, "decimal point"),
        ("1 x\n", {}, "line 1: the id 'x' .*relabel=True"),
        ("a b\nc d\n", {}, "line 2: the id 'c' .*relabel=True"),
        ("1 -2\n", {}, "the id '-2'"),
        ("0 1\n", {"base": 1}, "indices start at 1"),
        ("0 5\n", {"shape": (5, 5)}, "axis 1 has size 5"),
        (",source,target\n0,5,6\n", {}, "line 1: .*no row numbers"),
        ("id,from,to\n0,5,6\n", {"relabel": True}, "no row numbers"),
        ('"from" "to"\n"1" 5 6\n', {}, "no row numbers"),
        ("target,source\n5,6\n", {}, "in that order"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 0\n", {}, "mmread reads"),
        (b"a \xe9\n", {"relabel": True}, "is not UTF-8"),
        ("a b 1\nb a 2\n", {"relabel": True, "symmetric": True}, "from 'b' to 'a' weighs 2.0"),
        ("", {"shape": (1, 2), "symmetric": True}, "must be a square"),
        ("", {"relabel": True, "base": 1}, "numbers the ids itself"),
    ],
)
def test_a_fault_is_named(text, options, message):
    with pytest.raises(ValueError, match=f"^read_edges: .*{message}"):
        read(text, **options)


def test_read_tns_warns_of_an_edge_list():
    with pytest.warns(UserWarning, match="call read_edges"):
        assert st.read_tns(as_file("1 2\n3 4\n")).shape == (3,)
    assert (
        st.read_tns(as_file("1 2\n3 4\n"), shape=(3,)).nnz == st.read_tns(as_file("1 2\n3 4.5")).nnz
    )

import gzip
import io
import sys

import numpy as np
import pytest
from support.text_files import as_file, assert_same_entries, buffers_of

import sptensor as st

WEIGHTED = st.coo_array(([0.5, -2, 7], ([0, 30, 0], [4, 1, 4])), shape=(31, 31))
PLAIN = [
    "0 4 0.5\n30 1 -2\n0 4 7\n",
    "# Nodes: 4, Edges: 3\n# From\tTo\n0\t4\t0.5\n30\t\t1\t-2\n0\t4\t7",
    "% a comment\n0 4\t.5 \n\n 30  1 -2 # a, b\n0 4 7e0\n",
    "\ufeffsource,target,weight\r\n0,4,0.5\r\n30,1,-2\r\n,,\r\n0,4,7\r\n",
    "sep=;\nvon;nach;Länge in m\r0;4;0.5\r30;1;-2\r0;4;7\r",
    '"From node","To node","w"\n"0","4","0.5"\n"30","1","-2"\n"0","4","7"\n',
    "0, 4, 0.5,\n30 , 1 , -2,\n0,4,7,,\n",
    "u v w\n0.0 4.0 0.5\n3e1 1 -2\n0 4 7\n",
    "0,\t4,\t0.5\n30,\t1,\t-2\n0,\t4,\t7\n".encode("utf-16"),
    "Roads,,\n,,\nfrom,to,km\n0,4,0.5\n30,1,-2\n0,4,7\n",
    "0 4 {'weight': 0.5}\n30 1 {'a': 'b, c', 'weight': -2}\n0 4 {'weight': np.int64(7), 'z': 1}\n",
]
REARRANGED = [
    "source,weight,target\n0,0.5,4\n30,-2,1\n0,7,4\n",
    "# weight target source\n0.5 4 0\n-2 1 30\n# gone\n7 4 0\n",
    ",source,target,value\n0,0,4,0.5\n1,30,1,-2\n\n2,0,4,7\n,,,\n",
    "Source,Target,Type,Id,Weight\n0,4,Directed,0,0.5\n30,1,Directed,1,-2\n0,4,Directed,2,7\n",
    "userId;movieId;rating;timestamp\n0;4;0.5;9\n30; 1; -2; 9\n0;4;7;9",
]


def read(text, **options):
    return st.read_edges(as_file(text), **options)


def edges_of(text, **options):
    a, ids = read(text, relabel=True, **options)
    return [(ids.item(i), ids.item(j), x) for i, j, x in zip(*a.coords, a.data, strict=True)]


@pytest.mark.parametrize("text", PLAIN)
@pytest.mark.parametrize("buffer", [8, 1 << 16])
def test_plain_numbers_need_no_arrow(text, buffer, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with buffers_of(buffer):
        assert_same_entries(read(text), WEIGHTED)


@pytest.mark.parametrize("text", REARRANGED)
def test_a_header_is_followed(text):
    assert_same_entries(read(text), WEIGHTED)


@pytest.mark.parametrize("text", [*(PLAIN[k] for k in (0, 3, 4, 5, 8, 9, 10)), *REARRANGED])
def test_relabelled_numbers(text):
    assert edges_of(text) == [(0, 4, 0.5), (30, 1, -2), (0, 4, 7)]


def test_integer_ids_are_sorted_as_numbers(monkeypatch):
    a, ids = read("# FromNodeId\tToNodeId\r\n70\t9\r\n\r\n9\t100000000000\r\n", relabel=True)
    assert (ids.dtype, ids.tolist()) == (np.int64, [9, 70, 10**11])
    assert a.toarray().tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"sptensor\[tables\]"):
        read("a b\nb a\n", relabel=True)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("b a\na b\n", {}, [("b", "a", 1), ("a", "b", 1)]),
        ("Source,Target\nRoute 66, é\n", {}, [("Route 66", "é", 1)]),
        ('x;y;w\n" a; ""b""";#c;2\n# note\n\n', {}, [(' a; "b"', "#c", 2)]),
        ('"a b"  c\t3\n c "a  b" 4 \n', {}, [("a b", "c", 3), ("c", "a  b", 4)]),
        ("007 7\n", {}, [("007", "7", 1)]),
        ("1E2 7\n100 7\n", {}, [("1E2", "7", 1), ("100", "7", 1)]),
        ("+1 1.0\n0x1 1\n", {"header": False}, [("+1", "1.0", 1), ("0x1", "1", 1)]),
        ("-5 3 1.05\n", {}, [(-5, 3, 1.05)]),
        (f"{2**62} 9\n", {}, [(2**62, 9, 1)]),
        (f"{2**64} 9\n", {}, [(str(2**64), "9", 1)]),
        ("NA,null,1\nnan,N/A,2\n", {}, [("NA", "null", 1), ("nan", "N/A", 2)]),
        ("ann,bo\n#python,ann\n", {}, [("ann", "bo", 1), ("#python", "ann", 1)]),
        ("1,2\n%5,1\n", {}, [("1", "2", 1), ("%5", "1", 1)]),
        ("#python,ann\nann,bo\n", {"header": False}, [("#python", "ann", 1), ("ann", "bo", 1)]),
        ("#note\n#a,b,c\nsource,target\nx,y\n", {}, [("x", "y", 1)]),
        ("Depot,Gate # 5\n", {}, [("Depot", "Gate # 5", 1)]),
        ("Bus Line 4\tHarbour\t2\n", {}, [("Bus Line 4", "Harbour", 2)]),
        ("a;b,c\nc,d\n", {}, [("a;b", "c", 1), ("c", "d", 1)]),
        ("Doe, J\tRoe, K\n", {}, [("Doe, J", "Roe, K", 1)]),
        ("root a\n1 2\n", {"header": False}, [("root", "a", 1), ("1", "2", 1)]),
        ("left,right\n10,9\n", {"header": True}, [(10, 9, 1)]),
        ("user_id,product_id\nann,pen\n", {}, [("ann", "pen", 1)]),
        ("My friends\nann,bo\n", {"header": True}, [("ann", "bo", 1)]),
        ("city,other city,km\nRome,Bern,690\n", {}, [("Rome", "Bern", 690)]),
        ("a b {}\nb c {'weight': 2.5}\n", {}, [("a", "b", 1), ("b", "c", 2.5)]),
        ("id,u,v\n0,a,b\n", {}, [("a", "b", 1)]),
        ("Title\nx,y,z\na,3,b\n", {"columns": ["z", "x", "y"]}, [("b", "a", 3)]),
        ("a,3,b\nc,4,d\n", {"columns": (2, 0, 1)}, [("b", "a", 3), ("d", "c", 4)]),
        ("a\t\tb\nb\t\tc\n", {"columns": np.array([0, 2])}, [("a", "b", 1), ("b", "c", 1)]),
        ("1 #tag 2\n", {}, [("1", "#tag", 2)]),
        ("a {}\na b\n", {}, [("a", "{}", 1), ("a", "b", 1)]),
        ("p;q,p;q\np;q,a\n", {}, [("p;q", "p;q", 1), ("p;q", "a", 1)]),
        ("sep=|\na|b\n", {}, [("a", "b", 1)]),
        ("sep=|\nx|y\na|b\n", {"columns": ("y", "x")}, [("b", "a", 1)]),
        ("u v 0\nv w 2\n", {}, [("u", "v", 0), ("v", "w", 2)]),
        ("1\t2\n" * 101 + "a b\t1\n", {}, [("1", "2", 1)] * 101 + [("a b", "1", 1)]),
        ("source,target\n", {}, []),
        ("# nothing\n", {}, []),
    ],
)
def test_ids_are_text(text, options, expected):
    assert edges_of(text, **options) == expected


def test_many_text_ids():
    rng = np.random.default_rng(0)
    ends, weights = rng.integers(100, 999, (2, 100_000)), rng.random(100_000)
    text = "".join(f"n{i},n{j},{w}\n" for i, j, w in zip(*ends, weights, strict=True))
    a, ids = read(text, relabel=True)
    assert ids.tolist() == sorted(ids.tolist())
    np.testing.assert_array_equal(np.strings.lstrip(ids, "n").astype(int)[[*a.coords],], ends)
    assert a.data.tolist() == weights.tolist()
    for row, message in ("a,b,x", "the value 'x'"), ("a,b", "expected 3 columns"):
        with pytest.raises(ValueError, match=f"line 100002: {message}"):
            read(f"{text}\n{row}", relabel=True)


@pytest.mark.parametrize(
    ("text", "options", "dense"),
    [
        ("% sym unweighted\n% 2 3 3\n1 2\n2 3\n", {}, [[0, 1, 0], [1, 0, 1], [0, 1, 0]]),
        ("% sym unweighted\n1 2\n2 1\n", {"base": 1, "symmetric": True}, [[0, 1], [1, 0]]),
        ("% sym unweighted\n1 2\n", {"symmetric": False}, [[0, 1], [0, 0]]),
        ("% sym positive\n1 2\n2 1\n1 1\n", {}, [[1, 2], [2, 0]]),
        ("% asym posweighted\r\n% 1 3 3\r\n1 2\t5 \r\n", {}, [[0, 5, 0], [0, 0, 0], [0, 0, 0]]),
        ("% asym unweighted\n% 2 1 2\n1 2\n1 3\n", {}, [[0, 1, 1], [0, 0, 0], [0, 0, 0]]),
        ("% bip unweighted\n% 1 1 3\n1 2\n", {}, [[0, 1, 0]]),
        ("% bip unweighted\n1 2\n", {}, [[0, 1]]),
        ("# Undirected graph: a.txt\n# FromNodeId\tToNodeId\n0\t1\n", {}, [[0, 1], [1, 0]]),
        ("0 1 {}\n", {}, [[0, 1], [0, 0]]),
        ("0 1 9007199254740993\n", {"symmetric": True}, [[0, 2**53 + 1], [2**53 + 1, 0]]),
        ("1 2\n", {"base": 1, "shape": (1, 3)}, [[0, 1, 0]]),
        ("0,1,2\n0,1,5\n", {"header": True}, [[0, 5], [0, 0]]),
        ("% asym positive\n1 2 3 1700000000\n", {}, [[0, 3], [0, 0]]),
        ("Source,Target,Type\n0,1,Undirected\n", {}, [[0, 1], [1, 0]]),
        ("u,v,Type\n0,1,Undirected\n", {"columns": ("u", "v")}, [[0, 1], [1, 0]]),
        ("# a b c\n0 1 5\n", {"columns": ("b", "a", "c")}, [[0, 0], [5, 0]]),
        (
            "# Roads from here to there\nto from\n0 1\n",
            {"columns": ("from", "to")},
            [[0, 0], [1, 0]],
        ),
        ("source,target,0\n0,1,5\n", {}, [[0, 5], [0, 0]]),
        ("col,row,data\n0,1,0.5\n", {}, [[0, 0], [0.5, 0]]),
        (b"u,v,label\n0,1,\xe9\n\n1,1,x\n", {}, [[0, 1], [0, 1]]),
        ("target,source\n0,1\n", {}, [[0, 0], [1, 0]]),
        ("0,1,\n", {"columns": (0, 1)}, [[0, 1], [0, 0]]),
        ("0 1 3 9\n#gone\n", {"columns": (1, 0, 3)}, [[0, 0], [9, 0]]),
    ],
)
def test_what_a_file_declares(text, options, dense):
    assert read(text, **options).toarray().tolist() == dense


def test_a_bipartite_graph_has_ids_for_each_side():
    a, (rows, columns) = read("% bip unweighted\n% 2 9 9\n5 7\n5 2\n", relabel=True)
    assert (a.toarray().tolist(), rows.tolist(), columns.tolist()) == ([[1, 1]], [5], [2, 7])


def test_shapes_and_files(tmp_path):
    assert read("").shape == read("source target\n").shape == (0, 0)
    assert read(f"0 {2**40}").shape == (2**40 + 1,) * 2
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(PLAIN[1].encode()))
    assert_same_entries(st.read(tmp_path / "a.tsv.gz"), WEIGHTED)
    (tmp_path / "out.path").write_text("% sym unweighted\n% 1 2 2\n1 2\n")
    assert st.read(tmp_path / "out.path").toarray().tolist() == [[0, 1], [1, 0]]
    assert_same_entries(st.read_edges(io.StringIO(PLAIN[3])), WEIGHTED)


def test_symmetric_counts_each_edge_once():
    a = read("0 1 2\n1 0 2\n2 2 5\n0 2 1\n0 2 3\n", symmetric=True)
    assert a.toarray().tolist() == [[0, 2, 4], [2, 0, 0], [4, 0, 5]]
    assert read("", symmetric=True).shape == (0, 0)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 2 1 1700000000\n", {}, "line 1: .*pass columns="),
        ("a,b,c\n1,2,3\n", {}, "line 1: .*pass columns="),
        ("from,to,time\n1,2,3\n", {}, "pass columns="),
        ("x,u,v\n1,2,3\n", {}, "pass columns="),
        ("source,weight\n1,2\n", {}, "pass columns="),
        ('"from" "to"\n"1" 5 6\n', {}, "pass columns="),
        ("0,1,\n1,2,\n", {}, "pass columns="),
        ("0 1\n", {"columns": (0, 2)}, "pass columns="),
        ("a,b\n0,1\n", {"columns": ("a", "c")}, r"no header has the columns \['a', 'c'\]"),
        ("a,b,a\n0,1,2\n", {"columns": ("a", "b")}, "several columns are named 'a'"),
        ("source,target,weight\n0,1,\n", {}, "line 2: .*too few fields"),
        ("source target weight\n0 1 \n", {}, "line 1: .*pass columns="),
        ("# a b\n0 1 5\n", {"columns": ("a", "b")}, "no header has the columns"),
        ("0,1\n#N/A,2\n", {}, "line 2: a field is empty"),
        ("0\t1\n#N/A\t2\n", {}, "line 2: a field is empty"),
        ("0 1\n" * 200 + "#REF! 2\n", {}, "line 201: a field is empty"),
        ("0,1,x\n#REF!,2,y\n", {"columns": (0, 1)}, "line 2: '#REF!' is not a number"),
        pytest.param(" " * 200_000 + "a b\n", {}, "line 1: the id 'a'", id="long indent"),
        ("1,2,3\n1,2,3,4\n", {}, "line 2: .*too many fields"),
        ("1 2\n1 2 3\n", {}, "line 2: .*too many fields"),
        ("1 2 3\n1 2\n", {}, "line 2: .*too few fields"),
        ("1\n", {}, "line 1: .*too few fields"),
        ("1,2\n3,,4\n", {}, "line 2: a field is empty"),
        ("1;2\n;3;4\n", {}, "line 2: a field is empty"),
        ("1;2;0,5\n", {}, "'0,5' is not a number; numbers take a decimal point"),
        ("1 2 0,5\n", {}, "decimal point"),
        ("1;2;3\n4;1 000;\n", {}, "line 2: the id '1_000'"),
        ("1 2 1e999\n", {}, "line 1: .*'1e999'"),
        ("0 1 0.5\n1 2 9007199254740993\n", {}, "line 2: float64 would round"),
        (f"0 1 0.5\n1 2 {2**63 - 1}\n", {}, "line 2: float64 would round"),
        (f"0 1 {2**63}.0\n1 2 {2**53 + 1}\n", {}, "line 2: float64 would round"),
        ("1 x\n", {}, "line 1: the id 'x' .*relabel=True"),
        ("a b\n", {}, "line 1: the id 'a' .*relabel=True"),
        ("a b\nc d\n", {}, "line 2: the id 'c' .*relabel=True"),
        ("1 -2\n", {}, "the id '-2'"),
        ("0 1\n", {"base": 1}, "indices start at 1"),
        ("0 5\n", {"shape": (5, 5)}, "axis 1 has size 5"),
        ("% sym unweighted\n% 2 3 3\n1 2\n", {}, "line 2: the header calls for 2"),
        ("% bip unweighted\n1 1\n", {"symmetric": True}, "symmetric graph"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 0\n", {}, "mmread reads"),
        ("", {"shape": (1, 2), "symmetric": True}, "must be a square"),
        ("", {"relabel": True, "base": 1}, "numbers the ids"),
        ("", {"columns": (0, 0)}, "2 or 3 distinct"),
        ("", {"columns": (0, -1)}, "positions start at 0"),
    ],
)
def test_a_fault_is_named(text, options, message):
    with pytest.raises(ValueError, match=f"^read_edges: .*{message}"):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("root a\n1 2\n", "header=False"),
        ("customer,book\nann,Dune\n", "header=True"),
        ("customer,book\nann,Dune\ncustomer,book\n", "header=True"),
        ("u v\nv w\n", "header=False"),
        ("from,to,2020\na,b,3\n", "header=True"),
        ("level_0,level_1,0\na,b,3\n", "header=True"),
        ("New York Boston {}\nBoston Salem {}\n", "line 1: .*another number of fields"),
        ("source,target\na,b\nsource,target\n", "header=True"),
        ("#python,ann\nann,bo\n", "header=False"),
        ("My best friends\nann bo\n", "line 1: .*header=True"),
        ("a,b\n# 1 fan,a\n", "line 2: .*comment or a row"),
        ("a b 1\na b 1 2\n", "line 2: expected 3 columns"),
        ("a,b\n,a\n", "line 2: a field is empty"),
        ("a,b,n/a\nb,c,1\n", "line 1: the value 'n/a'"),
        ("a,b,1\n\nb,c,#N/A\n", "line 3: '#N/A' is not a number"),
        ("from,to,weight\na,b,\n", "line 2: a field is empty"),
        ("id,u,v\n1,a,b\n2,,\n", "line 3: a field is empty"),
        ("a b 0,5\n", "decimal point"),
        ('a,b\nb,"c\nc,d\n', "line 2: a quote is never closed"),
        ('a,b\nb,"c\nc,"d\n', "line 2: .*a quote is not closed"),
        (b"a b\na \xe9\n", "line 2: it is not UTF-8"),
        ("% sym weighted\na b 1\nb a 2\n", "from 'b' to 'a' weighs 2.0"),
        ("% sym weighted\n% 3 2 2\na b 1\n", "line 2: the header calls for 3"),
        ("Source,Target,Type\na,b,Directed\nb,c,Undirected\n", "pass symmetric="),
    ],
)
def test_a_fault_among_text_ids_is_named(text, message):
    with pytest.raises(ValueError, match=f"^read_edges: .*{message}"):
        read(text, relabel=True)


@pytest.mark.parametrize("options", [{"header": 0}, {"columns": ("a", 1)}])
def test_an_option_of_the_wrong_type(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        read("0 1\n", **options)

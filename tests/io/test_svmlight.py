import gzip

import numpy as np
import pytest
from support.samples import exact_array
from support.text_files import as_file, buffers_of

import sptensor as st

TEXT = "# a\n+1 1:0.5 3:-2e1 # b 9:9\n\n-1\n2.5\t2:4 \n"
X, Y = [[0.5, 0, -20], [0, 0, 0], [0, 4, 0]], [1, -1, 2.5]


def read(text, name=None):
    return st.read(as_file(text), name).toarray().tolist()


@pytest.mark.parametrize("name", ["a.svm", "a.svmlight", "a.libsvm.gz", "a.txt", "a9a", "a9a.t.gz"])
def test_names_of_files(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(gzip.compress(TEXT.encode()) if name.endswith(".gz") else TEXT.encode())
    assert st.list_arrays(path) == {"X": ((3, 3), "f8", "csr", 3), "y": ((3,), "f8", "dense", 3)}
    assert (st.read(path).toarray().tolist(), st.read(path, "y").toarray().tolist()) == (X, Y)
    assert st.read(path, "y", rows=[2]).toarray().tolist() == [2.5]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_people_save_it(end, encoding):
    text = TEXT.rstrip().replace("\n", end).encode(encoding)
    assert (read(text), read(text, "y")) == (X, Y)


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("has_queries", [False, True])
def test_scikit_learn_agrees(tmp_path, zero_based, multilabel, has_queries):
    datasets = pytest.importorskip("sklearn.datasets")
    x, path = exact_array((60, 9), 90).toarray(), str(tmp_path / "a.svm")
    y = np.random.default_rng(0).integers(0, 2, (60, 3)) * 1.0 if multilabel else np.arange(60) / 4
    x[5], y[5] = 0, 0
    queries = np.arange(60) // 7 if has_queries else None
    options = {"zero_based": zero_based, "multilabel": multilabel, "query_id": queries}
    datasets.dump_svmlight_file(x, y, path, **options)
    with buffers_of(64):
        for name, expected in {None: x, "y": y, "qid": queries}.items():
            if expected is not None:
                st.testing.assert_equal(st.read(path, name), expected)
    if not multilabel:
        st.testing.assert_equal(st.read(path), datasets.load_svmlight_file(path)[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2:5\n", [[0, 5]]),
        ("1 2:5\n1 0:7\n", [[0, 0, 5], [7, 0, 0]]),
        ("# Column indices are zero-based\n1 2:5\n", [[0, 0, 5]]),
        ("# Column indices are one-based\n1 2:5\n", [[0, 5]]),
        ("1 2:5 1:7\n", [[7, 5]]),
        (f"1 1:{2**53 + 1}\n", [[2**53 + 1]]),
        ("1 qid:3\n", [[]]),
    ],
)
def test_columns(text, expected):
    assert read(text) == expected


def test_an_index_of_64_bits():
    assert st.read(as_file(f"1 1:2 {2**40}:3\n")).indices.tolist() == [0, 2**40 - 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *(
            (f"1 1:1 {pair} 9:1", f"expected index:value, but found '{pair.split()[0]}'")
            for pair in ["3", "3:", "3: 4", ":", "3::4", ":3:4", "3:4:5"]
        ),
        ("1 1:1  2:1e999", "the value '1e999' is out of range"),
        ("1 1:1 2:0,5", "the value '0,5' is not a number"),
        ("1 1:1.#INF", "the value '1.#INF' is not a number"),
        ("1 1:50%", "the value '50%' is not a number"),
        ("1 cost:2", "the index 'cost' is not a whole number"),
        ("1 0:2", "the index '0' is out of range"),
        ("cat 1:2", "the value 'cat' is not a number"),
        ("1,-1 1:2", "the label '-1' is not a whole number from 0"),
        ("1,,2 1:2", "a label or a qid is empty"),
    ],
)
def test_a_fault_has_its_line(line, message):
    with pytest.raises(ValueError, match=f"^read: <BytesIO>, line 4: {message}"):
        read(f"# Column indices are one-based\r\n1 1:1 2:2 \r\n\r\n{line}\r\n1 1:1\r\n")


@pytest.mark.parametrize(
    ("query", "message"), [("", "no qid"), ("qid:", "empty"), ("qid:.5", "not an integer")]
)
def test_a_bad_query_id(query, message):
    with pytest.raises(ValueError, match=f"line 2: .*{message}"):
        read(f"1 qid:1 1:1\n1 {query} 1:1\n")

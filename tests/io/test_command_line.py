import itertools
import subprocess
import sys

import numpy as np
import pytest
from support.text_files import market

import sptensor as st
from sptensor.__main__ import main

NAMES = ["a.mtx", "a.tns", "a.npz", "a.mtx.xz", "a.tns.gz"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.mtx").write_text(market("coordinate real symmetric", "2 2 1", "2 1 1.5"))
    (tmp_path / "dense.mtx").write_text(market("array integer general", "1 2", 0, 5))
    (tmp_path / "zero.tns").write_text("0 0 1 7\n")
    (tmp_path / "huge.tns").write_text("1 1e999\n")
    (tmp_path / "pairs.tns").write_text("1 2\n")
    (tmp_path / "quote.tns").write_text("1 base=\n")
    for name in ("in.csv", "in.dat"):
        (tmp_path / name).write_text("a,b,2\n")
    parts = {"data": [1.0], "indices": [0], "indptr": [0, 1], "shape": [1, 2]}
    np.savez(tmp_path / "many.npz", **{f"{k}_{part}": parts[part] for k in "ab" for part in parts})


def test_as_a_program():
    command = [sys.executable, "-P", "-m", "sptensor", "info"]
    done = subprocess.run([*command, "in.mtx"], capture_output=True, text=True, check=True)
    assert done.stdout == "shape: (2, 2)\ndtype: float64\nentries: 2\ndensity: 0.5\n"
    for arguments, status in ((["none.mtx"], 1), ([], 2)):
        done = subprocess.run(command + arguments, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(NAMES, 2)))
def test_convert(first, second):
    for source, target in itertools.pairwise(["in.mtx", first, second, "out.npz"]):
        assert main(["convert", source, target]) == 0
    assert st.load_npz("out.npz").toarray().tolist() == [[0, 1.5], [1.5, 0]]


def test_a_dense_file(capsys):
    assert main(["info", "dense.mtx"]) == main(["convert", "dense.mtx", "out.npz"]) == 0
    assert capsys.readouterr().out == "shape: (1, 2)\ndtype: int64\nentries: 2\ndensity: 1\n"
    assert st.load_npz("out.npz").toarray().tolist() == [[0, 5]]


def test_members_and_edges(capsys):
    assert main(["info", "many.npz"]) == main(["info", "many.npz", "--name=b"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:3] == ["b: shape (1, 2), float64, csr, 1 entries", "shape: (1, 2)"]
    pytest.importorskip("pyarrow")
    options = ["--relabel", "--drop-labels", "--symmetric", "--out-name=G"]
    assert main(["convert", "in.csv", "out.mat", *options]) == 0
    assert st.read("out.mat", "G").toarray().tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("w,b,a\n5,1,0\n", "--columns=a,b,w", [[0, 5], [0, 0]]),
        ("5,1,0\n", "--columns=2,1,0 --no-header", [[0, 5], [0, 0]]),
        ("7,8\n0,1\n", "--has-header", [[0, 1], [0, 0]]),
        ("% sym unweighted\n1 2\n", "--no-symmetric", [[0, 1], [0, 0]]),
        ("1 2:5\n-1\n", "", [[0, 5], [0, 0]]),
        ("1 2:5\n-1\n", "--name=y", [1, -1]),
    ],
)
def test_options_for_text(tmp_path, text, options, expected):
    pytest.importorskip("pyarrow")
    (tmp_path / "in.txt").write_text(text)
    assert main(["convert", "in.txt", "out.npz", *options.split()]) == 0
    assert st.load_npz("out.npz").toarray().tolist() == expected


@pytest.mark.parametrize("dense", [np.pad([[2]], [(0, 3), (0, 4)]), np.zeros((2, 3)), [4, 7]])
def test_a_tns_output_keeps_the_shape(dense):
    st.write("in.npz", dense)
    assert main(["convert", "in.npz", "out.tns"]) == 0
    st.testing.assert_equal(st.read("out.tns"), np.array(dense, float))


def test_options_for_tensors(tmp_path):
    options = ["--base=0", "--shape=2,2,5", "--dtype=int8", "--header=parti"]
    assert main(["convert", "zero.tns", "out.tns", *options]) == 0
    assert (tmp_path / "out.tns").read_text() == "3\n2 2 5\n1 1 2 7\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("info zero.tns", 1, "zero.tns, line 1: the index '0'"),
        ("info zero.tns", 1, "pass --base=0"),
        ("info zero.tns --dtype=word", 1, "not a dtype"),
        ("info in.mtx --base=0", 1, "--base is only for a .tns input"),
        ("info in.dat", 1, "in.dat: neither its name nor its contents"),
        ("info in.csv --dtype=f4", 1, "--dtype is only for a .tns input"),
        ("info in.csv", 1, "pass --relabel"),
        ("info in.mtx --no-header", 1, "--no-header is only for an edge list"),
        ("info pairs.tns", 1, "for a vector pass --shape="),
        ("info quote.tns", 1, "the value 'base=' is"),
        ("info in.mtx --name=X", 1, "--name is only for a file with members"),
        ("convert many.npz out.mtx", 1, "so give --name; it holds 'a' (csr), 'b' (csr)"),
        ("convert in.mtx out.npz.gz", 1, "out.npz.gz: the name must end in"),
        ("convert in.mtx out.npz --header=parti", 1, "--header is only for"),
        ("convert in.mtx no/out.npz", 1, "'no/out.npz'"),
        ("convert zero.tns out.mtx --base=0", 1, "1 or 2 dimensions"),
        ("info huge.tns", 1, "line 1: the value '1e999' is out of range for float64"),
    ],
)
def test_a_problem_is_one_line(capsys, arguments, status, message):
    assert main(arguments.split()) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line

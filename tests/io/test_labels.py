"""`read_labels`, 10x folders, and the labels that `convert` carries."""

import gzip
import io

import numpy as np
import pytest
from support.text_files import market

import sptensor as st
from sptensor.__main__ import main

CELLS, GENES, RAW = ["b-1", "é-1", "007"], ["CD4", "NA"], ["CD4", "NA", "x", "y"]
COUNTS = np.array([[1, 0], [0, 2], [3, 4]])
FOLDER = {
    "matrix.mtx": market("coordinate integer general", "2 3 4", "1 1 1", "2 2 2", "1 3 3", "2 3 4"),
    "features.tsv": "ENSG1\tCD4\tGene Expression\nENSG2\tNA\tGene Expression\n",
    "barcodes.tsv": "".join(f"{cell}\n" for cell in CELLS),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels(*arguments):
    found = st.read_labels(*arguments)
    assert all(x is None or x.dtype == np.dtypes.StringDType() for x in found)
    return tuple(None if x is None else x.tolist() for x in found)


def make_folder(folder, files):
    for name, text in files.items():
        data = text.encode() if isinstance(text, str) else text
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder


def make_hdf5(datasets, attributes=()):
    with pytest.importorskip("h5py").File("a.h5", "w") as file:
        file.update(datasets)
        for path, values in dict(attributes).items():
            file[path].attrs.update(values)
    return "a.h5"


def encoded(names):
    return np.char.encode(names, "utf-8")


def tenx_group(group, **datasets):
    a = st.csc_array(COUNTS.T)
    datasets |= {part: getattr(a, part) for part in ("data", "indices", "indptr", "shape")}
    return {f"{group}/{key}": x for key, x in {"barcodes": encoded(CELLS), **datasets}.items()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", ["a.h5ad", "a.zarr"])
@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_anndata_agrees(path, dtype):
    anndata, pd = pytest.importorskip("anndata"), pytest.importorskip("pandas")
    data = anndata.AnnData(st.csr_array(COUNTS).to_scipy(), layers={"dense": COUNTS})
    data.obs_names, data.var_names = pd.Index(CELLS, dtype, name="cell"), pd.Index(GENES, dtype)
    data.raw = anndata.AnnData(np.ones((3, 4)), var=pd.DataFrame(index=RAW))
    data.obsm["k"], data.varm["k"], data.uns["X"] = np.ones((3, 2)), np.ones((2, 3)), COUNTS
    data.obsp["k"], data.varp["k"], data.obs["depth"] = np.eye(3), np.eye(2), [1, 2, 7]
    with anndata.settings.override(allow_write_nullable_strings=True):
        (data.write_h5ad if path == "a.h5ad" else data.write_zarr)(path)
    for name, expected in {
        None: (CELLS, GENES),
        "/layers/dense": (CELLS, GENES),
        "raw/X": (CELLS, RAW),
        "obsm/k": (CELLS, None),
        "varm/k": (GENES, None),
        "obsp/k": (CELLS, CELLS),
        "varp/k": (GENES, GENES),
        "obs/depth": (CELLS,),
        "uns/X": (None, None),
    }.items():
        assert labels(path, name) == expected


def test_anndata_before_groups_were_frames():
    def frame(names):
        return np.rec.fromarrays([encoded(names), range(len(names))], names=["index", "n"])

    frames = {"obs": frame(CELLS), "var": frame(GENES), "raw.var": frame(RAW)}
    path = make_hdf5({"X": COUNTS, "raw.X": np.ones((3, 4)), **frames})
    assert (labels(path), labels(path, "raw/X")) == ((CELLS, GENES), (CELLS, RAW))


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ({"i": [7, 8, 9]}, ["7", "8", "9"]),
        ({"i": [1, 0, 1], "__categories/i": encoded(GENES)}, ["NA", "CD4", "NA"]),
        ({"i": encoded(GENES)}, r"2 names for axis 0, but the array has shape \(3, 2\)"),
        ({"i/codes": [0, -1, 1], "i/categories": encoded(GENES)}, "no name at position 1"),
        ({"i/codes": [0, 2, 1], "i/categories": encoded(GENES)}, "damaged"),
        ({"i/values": encoded(CELLS), "i/mask": [False, False, True]}, "no name at position 2"),
        ({"other": [1, 2, 3]}, "no dataset 'mod/rna/obs/i'"),
    ],
)
def test_other_indexes(index, expected):
    datasets = {"mod/rna/X": COUNTS, **{f"mod/rna/obs/{key}": x for key, x in index.items()}}
    path = make_hdf5(datasets, {"mod/rna/obs": {"_index": "i"}})
    if isinstance(expected, list):
        assert labels(path, "mod/rna/X") == (expected, None)
    else:
        with pytest.raises(ValueError, match=f"^read_labels: a.h5: .*{expected}"):
            labels(path, "mod/rna/X")


def test_10x_in_hdf5():
    ids = encoded(["ENSG1", "ENSG2"])
    path = make_hdf5(
        tenx_group("matrix", **{"features/name": encoded(GENES), "features/id": ids})
        | tenx_group("mm10", gene_names=encoded(["Cd4", "Cd4"]), genes=ids)
    )
    assert labels(path, "matrix") == (GENES, CELLS)
    assert labels(path, "mm10") == (["Cd4", "Cd4"], CELLS)


@pytest.mark.parametrize("prefix", ["", "GSM1_a_"])
@pytest.mark.parametrize(("features", "suffix"), [("features", ".gz"), ("genes", "")])
def test_10x_folder(tmp_path, prefix, features, suffix):
    files = {prefix + k.replace("features", features) + suffix: x for k, x in FOLDER.items()}
    folder = make_folder(tmp_path, {**files, "._matrix.mtx": "x"})
    st.testing.assert_equal(st.read(folder), COUNTS.T, check_dtype=True)
    assert st.list_arrays(folder) == {prefix[:-1]: ((2, 3), "i8", "coo", 4)}
    assert labels(folder) == (GENES, CELLS)


@pytest.mark.parametrize(
    "text",
    [
        "CD4\nNA",
        '"a"\t"CD4"\r\n"b"\t"NA"\r\n\t\r\n',
        "\ufeffCD4\nNA\n \n\n",
        "CD4\rNA".encode("utf-16"),
    ],
)
def test_features_as_people_save_them(tmp_path, text):
    assert labels(make_folder(tmp_path, FOLDER | {"features.tsv": text}))[0] == GENES


def test_several_samples_in_a_folder(tmp_path):
    files = {f"{sample}_matrix.mtx": FOLDER["matrix.mtx"] for sample in "ab"}
    files |= {"all_genes.tsv": FOLDER["features.tsv"], "a_barcodes.tsv": FOLDER["barcodes.tsv"]}
    folder = make_folder(tmp_path, files)
    assert (labels(folder, "a"), labels(folder, "b")) == ((GENES, CELLS), (GENES, None))
    with pytest.raises(ValueError, match=r"give a name; it holds 'a' \(coo\), 'b'"):
        st.read(folder)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "not a Zarr store, and has no matrix.mtx"),
        (FOLDER | {"barcodes.tsv": "x\na\nb\nc\n"}, "4 names for axis 1"),
        (FOLDER | {"features.tsv": "a,CD4\nb,NA\n"}, "features.tsv: .* separated by tabs"),
        (FOLDER | {"barcodes.tsv": b"\xe9\n"}, "barcodes.tsv: it is not UTF-8"),
        ({"matrix.mtx": FOLDER["matrix.mtx"], "a_genes.tsv": "", "b_genes.tsv": ""}, "2 files of"),
    ],
)
def test_a_bad_folder(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        labels(make_folder(tmp_path, files))


def test_labels_need_no_entries(tmp_path):
    folder = make_folder(tmp_path, FOLDER | {"matrix.mtx": FOLDER["matrix.mtx"] + "1 1 x\n"})
    assert labels(folder) == (GENES, CELLS)
    with pytest.raises(ValueError, match=r"^read: .*matrix.mtx, line 7"):
        st.read(folder)


def test_a_format_without_names():
    assert labels(io.StringIO(FOLDER["matrix.mtx"])) == (None, None)


def convert(command):
    return main(["convert", *command.split()])


@pytest.mark.parametrize("source", [".", "a.h5"])
def test_a_cell_keeps_its_name_and_stays_a_cell(tmp_path, source):
    pytest.importorskip("zarr")
    make_folder(tmp_path, FOLDER), make_hdf5(tenx_group("m", gene_names=encoded(GENES)))
    for command in f"{source} a.h5ad", "a.h5ad a.zarr", "a.zarr b.h5ad":
        assert convert(command) == 0
    assert labels("b.h5ad") == (CELLS, GENES)
    assert (
        convert(f"{source} c.h5ad --drop-labels") == convert(f"{source} c.npz --drop-labels") == 0
    )
    for path, expected in ("b.h5ad", COUNTS), ("c.h5ad", COUNTS), ("c.npz", COUNTS.T):
        st.testing.assert_equal(st.read(path), expected)


@pytest.mark.parametrize("target", ["b.npz", "b.mtx", "b.tns", "b.mat", "b.h5"])
def test_names_are_kept_or_refused(tmp_path, capsys, target):
    pytest.importorskip("h5py"), pytest.importorskip("pyarrow")
    st.write("named.h5ad", COUNTS, labels=(CELLS, None))
    st.write("numbered.h5ad", COUNTS)
    make_folder(tmp_path, {"named.txt": "5 7\n", "numbered.txt": "1 0\n"})
    for source in "named.h5ad", "named.txt --relabel":
        assert convert(f"{source} {target}") == 1
        assert "pass --drop-labels" in capsys.readouterr().err
    assert not (tmp_path / target).exists()
    for source in "named.h5ad --drop-labels", "numbered.h5ad", "numbered.txt --relabel":
        assert convert(f"{source} {target}") == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [("7 5\n", (["5", "7"],) * 2), ("% bip unweighted\n1 5\n2 5\n", (["1", "2"], ["5"]))],
)
def test_ids_become_labels(tmp_path, text, expected):
    pytest.importorskip("h5py"), pytest.importorskip("pyarrow")
    make_folder(tmp_path, {"out.graph": text})
    assert convert("out.graph a.h5ad --relabel") == 0
    assert labels("a.h5ad") == expected


def test_convert_adds_a_member_unless_it_overwrites(capsys):
    pytest.importorskip("h5py")
    st.write("a.h5ad", COUNTS, labels=(CELLS, GENES))
    st.write("numbered.h5ad", 2 * COUNTS)
    st.write("other.npz", np.eye(4))
    assert convert("numbered.h5ad a.h5ad --out-name=layers/twice") == 0
    assert convert("a.h5ad a.h5ad --out-name=obsm/copy") == 1
    assert "--drop-labels" in capsys.readouterr().err
    assert convert("other.npz a.h5ad") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert {*st.list_arrays("a.h5ad")} == {"X", "layers/twice"}
    assert labels("a.h5ad", "layers/twice") == (CELLS, GENES)
    assert convert("other.npz a.h5ad --overwrite") == 0
    assert [*st.list_arrays("a.h5ad")] == ["X"]


def test_one_file_object_gives_the_matrix_and_then_its_labels():
    pytest.importorskip("h5py")
    st.write("a.h5ad", COUNTS, "layers/a", labels=(CELLS, GENES))
    with open("a.h5ad", "rb") as file:
        assert st.read(file).shape == COUNTS.shape
        assert st.read_labels(file, "/layers//a")[0].tolist() == CELLS


def test_peaks_name_the_rows_of_an_atac_folder(tmp_path):
    (tmp_path / "matrix.mtx").write_text(FOLDER["matrix.mtx"])
    (tmp_path / "peaks.bed").write_text("# id=a\nchr1\t10\t20\nchrX\t5\t9\n")
    assert st.read_labels(tmp_path)[0].tolist() == ["chr1:10-20", "chrX:5-9"]


@pytest.mark.parametrize(
    ("kind", "default", "name"), [("h5ad", "X", "layers/a"), ("mat", "A", "B")]
)
def test_converting_a_named_member_does_not_replace_another(capsys, kind, default, name):
    pytest.importorskip("h5py")
    st.write(f"a.{kind}", 2 * COUNTS, name)
    st.write(target := f"b.{kind}", COUNTS)
    command = ["convert", f"a.{kind}", target, "--name", name]
    assert main(command) == 1
    assert "--out-name" in capsys.readouterr().err
    assert main([*command, "--out-name", name]) == 0
    np.testing.assert_array_equal(st.read(target, default).toarray(), COUNTS)
    np.testing.assert_array_equal(st.read(target, name).toarray(), 2 * COUNTS)

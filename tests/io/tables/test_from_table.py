"""`from_table` against plain Python, on the tables of every library."""

import datetime as dt
import itertools
import re
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest
from support.samples import DTYPES, assert_sound

import sptensor as st
from sptensor._tuning.backend import MIN_CLUSTERED_SORT_SIZE

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

DAYS = [dt.date(2024, 2, 29), dt.date(1969, 1, 1), dt.date(2024, 2, 29), dt.date(1969, 1, 1)]
EVENTS = {"user": ["é", "Z", "é", "007"], "day": DAYS, "item": [10, -3, 10, 9], "n": [1, 2, 4, 0]}
RULES = {"sum": sum, "mean": np.mean, "min": min, "max": max}
RULES |= {"first": lambda x: x[0], "last": lambda x: x[-1]}


def entries(a, labels):
    assert_sound(a)
    coo = a.tocoo()
    ids = [axis[index].tolist() for axis, index in zip(labels, coo.coords, strict=True)]
    return dict(zip(zip(*ids, strict=True), coo.data.tolist(), strict=True))


def grouped(ids, values, rule=sum):
    groups = defaultdict(list)
    for key, value in zip(zip(*ids, strict=True), values, strict=True):
        groups[key].append(value)
    return {key: rule(group) for key, group in groups.items()}


def assert_counts(column, ids):
    a, (labels,) = st.from_table({"id": column}, "id")
    assert labels.tolist() == sorted({*ids})
    assert entries(a, [labels]) == grouped([ids], [1] * len(ids))


def pandas():
    return pytest.importorskip("pandas")


def polars():
    return pytest.importorskip("polars")


def parquet(table, path):
    pq.write_table(table, path / "a.parquet", row_group_size=3)
    return path / "a.parquet"


def folder(table, path):
    pq.write_to_dataset(table, path, ["item"])
    return str(path)


def csv(table, path):
    rows = [table.column_names, *(row.values() for row in table.to_pylist())]
    (path / "a.csv").write_text("".join(",".join(map(str, x)) + "\r\n" for x in rows), "utf-8-sig")
    return path / "a.csv"


def as_pandas(table, _):
    return pandas().DataFrame(table.to_pydict()).assign(odd=[{}, 1, "a", None])


SOURCES = {
    "arrow": lambda t, _: t,
    "batch": lambda t, _: t.to_batches()[0],
    "chunks": lambda t, _: pa.concat_tables([t[:0], t[:1], t[1:]]),
    "stream": lambda t, _: t.to_reader(1),
    "dict": lambda t, _: t.to_pydict() | {"odd": None},
    "pandas": as_pandas,
    "pandas' index": lambda t, _: as_pandas(t, _).set_index(["item", "user"]),
    "pandas on Arrow": lambda t, _: t.to_pandas(types_mapper=pandas().ArrowDtype),
    "nullable": lambda t, _: as_pandas(t, _).convert_dtypes(),
    "categories": lambda t, _: pandas().DataFrame(t.to_pydict()).astype("category"),
    "polars": lambda t, _: polars().from_arrow(t),
    "lazy": lambda t, _: polars().from_arrow(t).lazy(),
    "parquet": parquet,
    "folder": folder,
    "csv": csv,
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("coords", [["user", "day", "item"], ["n"], ["user", "user"]], ids=len)
def test_sources(tmp_path, source, coords):
    a, labels = st.from_table(SOURCES[source](pa.table(EVENTS), tmp_path), coords, "n")
    assert (a.format, a.dtype, type(labels)) == ("coo", np.int64, tuple)
    assert [x.tolist() for x in labels] == [sorted({*EVENTS[name]}) for name in coords]
    assert entries(a, labels) == grouped([EVENTS[name] for name in coords], EVENTS["n"])
    again, _ = st.from_table(SOURCES[source](pa.table(EVENTS), tmp_path), coords, labels=labels)
    assert entries(again, labels).keys() == entries(a, labels).keys()


@pytest.mark.parametrize("source", SOURCES)
def test_an_unknown_column(tmp_path, source):
    with pytest.raises(ValueError, match=r"from_table: .*'usr'.*user"):
        st.from_table(SOURCES[source](pa.table(EVENTS), tmp_path), ["usr"])


@pytest.mark.parametrize("source", ["arrow", "dict", "polars", "parquet", "csv"])
@pytest.mark.parametrize("format", ["coo", "csr", "csc"])
@pytest.mark.parametrize("rule", ["sum", "mean", "last", "error"])
def test_no_rows(tmp_path, source, format, rule):
    table = SOURCES[source](pa.table(EVENTS)[:0], tmp_path)
    options = {"format": format, "duplicates": rule}
    assert st.from_table(table, ["user", "item"], "n", **options)[0].shape == (0, 0)
    a, labels = st.from_table(table, ["user", "item"], labels=(["b", "a"], [7]), **options)
    assert (a.shape, a.nnz, a.format, labels[0].tolist()) == ((2, 1), 0, format, ["b", "a"])


@pytest.mark.parametrize(
    "ids",
    [
        ["b", "", "a\0", "a", "\U0001f600", "\uffff", "1E2", "100", " a", "NaN", "b"],
        [b"\xff", b"a\0", b"a", b"a"],
        [True, False, True],
        [2**64 - 1, 2**64 - 2, 0],
        [2**63 - 1, -(2**63), 2**53 + 1, 2**53],
        [0.0, -0.0, np.inf, -1.5],
        [Decimal("1.5"), Decimal("-2.5")],
        [dt.datetime(2024, 1, 1, 5), dt.datetime(1, 1, 1)],
        [dt.timedelta(2), dt.timedelta(-1)],
        [dt.time(5), dt.time(4)],
    ],
    ids=lambda ids: type(ids[0]).__name__,
)
def test_kinds_of_id(ids):
    assert_counts(ids, ids)
    a, labels = st.from_table({"id": ids}, "id")
    back = st.from_table(st.to_table(a, labels), "axis_0", "value", labels=[labels[0][::-1]])[0]
    assert back.toarray().tolist() == a.toarray().tolist()[::-1]


@pytest.mark.parametrize("dtype", ["T", "U1", "S1", ">i2", "f2", "u1", "M8[M]", "M8[h]", "m8[s]"])
def test_numpy_ids(dtype):
    ids = np.array([3, 0, 1, 0, 3]).astype(dtype)[::2]
    a, (labels,) = st.from_table({"id": ids}, "id")
    assert a.toarray().tolist() == [1, 2]
    assert (labels == ids[1:]).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda x: pandas().Categorical(x, ["z", "unused", "m", "a"], ordered=True),
        lambda x: pandas().Series(x, dtype="string[python]"),
        lambda x: pandas().Series(x, dtype="string[pyarrow]"),
        lambda x: pandas().Series(x, dtype="Sparse[object]"),
        lambda x: polars().Series(x, dtype=polars().Categorical),
        lambda x: polars().Series(x, dtype=polars().Enum(["z", "unused", "m", "a"])),
        lambda x: polars().Series(x, dtype=polars().Object),
        lambda x: pa.array(x, pa.string_view()),
        lambda x: pa.chunked_array([pa.array(y).dictionary_encode() for y in (x[:2], x[2:])]),
        lambda x: pa.array([None, *x]).dictionary_encode("encode")[1:],
    ],
)
def test_categories_count_by_value(make):
    assert_counts(make([*"zmazz"]), [*"zmazz"])


def test_time_zones():
    pd = pandas()
    # The clocks go back, so both read 02:30.
    times = pd.to_datetime(["2024-10-27 01:30Z", "2024-10-27 00:30Z"]).tz_convert("Europe/Rome")
    table = pd.DataFrame({0: times, 1: [5, 7]})
    a, (labels,) = st.from_table(table, 0, 1)
    assert labels.astype("M8[m]").astype(str).tolist() == ["2024-10-27T00:30", "2024-10-27T01:30"]
    assert st.array_equal(st.from_table(table, [0], 1, labels=[labels])[0], a)
    assert st.from_table(table, 0, 1, labels=[times.tz_convert("UTC")])[0].data.tolist() == [5, 7]
    assert st.to_table(a, [times]).schema.types[0].tz == "Europe/Rome"


@pytest.fixture
def small_pieces(monkeypatch):
    sizes = {"ID_SAMPLE_ROWS": 128, "MIN_ID_SPLIT_ROWS": 200, "ID_BLOCK_ROWS": 700}
    for module, name in itertools.product(("columns", "encode"), sizes):
        monkeypatch.setattr(f"sptensor._io.tables.{module}.{name}", sizes[name], raising=False)


@pytest.mark.usefixtures("small_pieces", "any_threads")
@pytest.mark.parametrize("distinct", [1, 20, 400, 10**6])
@pytest.mark.parametrize(
    "name",
    [int, "user{}".format, lambda k: "é\0"[k % 2] * (k % 3) + str(k)[1:], "{}".format],
    ids=["int", "prefix", "short", "digits"],
)
def test_long_columns(tmp_path, distinct, name):
    numbers = np.random.default_rng(0).integers(0, distinct, 2000).tolist()
    pool = {k: name(k) for k in numbers}
    ids = [pool[k] for k in numbers]
    if name is not int:
        ids[:3] = "", "zz", "u"  # The sample does not see these.
        assert_counts(pa.array(ids, pa.string_view()), ids)
        assert_counts(pa.array(["x", *ids], pa.large_string())[1:], ids)
    assert_counts(ids, ids)
    assert_counts(pa.array(ids).to_pylist(), ids)  # No two rows share an object.
    pq.write_table(pa.table({"id": ids}), tmp_path / "a.parquet", row_group_size=900)
    assert entries(*st.from_table(tmp_path / "a.parquet", "id")) == grouped([ids], [1] * 2000)
    chunks = [pa.array(ids[start : start + 300]) for start in range(0, 2000, 300)]
    assert_counts(pa.chunked_array(chunks), ids)
    assert_counts(pa.chunked_array([chunk.dictionary_encode() for chunk in chunks]), ids)


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("rule", RULES)
def test_duplicates(format, rule):
    i, j, x = np.random.default_rng(0).integers(1, [[6], [9], [99]], (3, 200)).tolist()
    table = {"i": i, "j": j, "x": x}
    a, labels = st.from_table(table, ["i", "j"], "x", duplicates=rule, format=format)
    assert a.format == format
    assert entries(a, labels) == grouped([i, j], x, RULES[rule])
    counts, _ = st.from_table(table, ["i", "j"], duplicates=rule, format=format)
    assert entries(counts, labels) == grouped([i, j], [1] * 200, RULES[rule])
    assert counts.dtype == a.dtype == ("f8" if rule == "mean" else "i8")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sums_do_not_wrap_or_stall(dtype):
    values = np.ones(4096, dtype)
    a, _ = st.from_table({"i": np.zeros(4096), "x": values}, "i", "x")
    assert a.item() == 4096
    assert a.dtype == {"b": "i8", "i": "i8", "u": "u8"}.get(values.dtype.kind, dtype)


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_go_by_row_order(dtype):
    rng = np.random.default_rng(0)
    i, x, expected = rng.integers(0, 7, 5000), rng.normal(size=5000).astype(dtype), np.zeros(7)
    np.add.at(expected, i, x)
    a, _ = st.from_table({"i": i, "x": x}, "i", "x")
    assert a.data.tobytes() == expected.astype(dtype).tobytes()


@pytest.mark.parametrize("big", [np.int64(-(2**63)), np.uint64(2**63), np.float16(6e4), 1e308])
def test_a_sum_that_does_not_fit(big):
    table = {"i": [*"abb"], "x": np.full(3, big)}
    with pytest.raises(OverflowError, match="sum of column 'x' for i='b' does not fit"):
        st.from_table(table, "i", "x")
    assert st.from_table(table | {"i": [*"abc"]}, "i", "x")[0].data.tolist() == [big] * 3


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([np.inf, 1.0], np.inf),
        ([2**62, 2**62, -(2**62) + 1], 2**62 + 1),
        ([Decimal("0.10"), Decimal("0.20")], 0.1 + 0.2),
        ([Decimal(2**53), Decimal(1)], 2**53 + 1),
    ],
)
def test_exact_sums(values, total):
    assert st.from_table({"i": [0] * len(values), "x": values}, "i", "x")[0].item() == total


@pytest.mark.parametrize("format", ["coo", "csr", "csc"])
def test_repeated_ids_are_an_error(format):
    table = {"u": [*"abcba"], "i": [1, 2, 3, 2, 1], "x": [5, 4, 3, 2, 1]}
    with pytest.raises(ValueError, match=r"row 1 and row 3 .* both have u='b', i=2"):
        st.from_table(table, ["u", "i"], "x", duplicates="error", format=format)
    a, labels = st.from_table(table, ["u", "x"], "i", duplicates="error", format=format)
    assert entries(a, labels) == grouped([table["u"], table["x"]], table["i"])


@pytest.mark.parametrize("format", ["coo", "csr", "csc"])
def test_many_rows_with_few_ids(format):
    # For such rows the sort returns their numbers in place of their values.
    ids = np.random.default_rng(0).integers(0, 5, (3, MIN_CLUSTERED_SORT_SIZE))
    expected = np.zeros((5, 5), np.int64)
    np.add.at(expected, (ids[0], ids[1]), ids[2])
    a, _ = st.from_table(dict(enumerate(ids)), [0, 1], 2, format=format)
    np.testing.assert_array_equal(a.toarray(), expected)


def test_a_shape_beyond_int64():
    ids = np.random.default_rng(0).permutation(600) % 300
    a, labels = st.from_table({"i": ids}, ["i"] * 9)
    assert a.shape == (300,) * 9
    assert entries(a, labels) == {(k,) * 9: 2 for k in range(300)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: [1, 2, None],
        lambda: np.array([1, 2, np.nan], "f2"),
        lambda: pa.chunked_array([[1.0], [2, np.nan]]),
        lambda: pa.array([1.0, 2, np.nan]).dictionary_encode(),
        lambda: pa.array([1, 2, None]).dictionary_encode("encode"),
        lambda: pandas().array([1, 2, None], "Int8"),
        lambda: pandas().Series([True, False, pandas().NA], dtype=object),
        lambda: pandas().Categorical([1, 2, None]),
        lambda: polars().Series([1, 2, None]),
    ],
)
def test_missing_numbers(make):
    table = {"i": [1, 2, 3], "x": make()}
    with pytest.raises(ValueError, match="column 'x' has a missing id in row 2"):
        st.from_table(table, ["i", "x"])
    with pytest.raises(ValueError, match="column 'x' has a missing value in row 2"):
        st.from_table(table, "i", "x")


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    "make",
    [
        lambda: ["a"] * 999 + [np.nan],
        lambda: np.array(["2024"] * 999 + ["NaT"], "M8[s]"),
        lambda: np.array(["2024"] * 999 + ["NaT"], "M8[D]"),
        lambda: np.array(["a"] * 999 + [None], np.dtypes.StringDType(na_object=None)),
        lambda: pandas().Series(["a"] * 999 + [None], dtype="string[python]"),
        lambda: pandas().Series([DAYS[0]] * 999 + [pandas().NaT]),
        lambda: polars().Series(["a"] * 999 + [None]),
        lambda: polars().Series(["a"] * 999 + [None], dtype=polars().Categorical),
    ],
)
def test_missing_ids(make):
    with pytest.raises(ValueError, match="column 'x' has a missing id in row 999"):
        st.from_table({"x": make()}, "x")


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        (pa.array(["b", "a"]), np.array(["c", "b", "a"])),
        (pa.array(["b", "a"]).dictionary_encode(), pa.array(["c", "b", "a"], pa.string_view())),
        (np.array([1, 0], "i1"), [2**40, 1, 0]),
        ([1, 0], np.array([2**64 - 1, 1, 0], "u8")),
        ([1.0, -0.0], range(2, -1, -1)),
        ([1, 0], [0.5, 1, -0.0]),
        (pa.array([3600, 0], pa.time32("s")), [dt.time(2), dt.time(1), dt.time(0)]),
        (np.array([1, 0], "M8[D]").astype("M8[ns]"), np.array([2, 1, 0], "M8[D]")),
        (np.array([1, 0], "M8[D]"), np.array([1, 86400, 0], "M8[s]")),
    ],
)
def test_labels_line_up(ids, labels):
    a, (kept, free) = st.from_table({"i": ids, "x": [7, 5]}, ["i", "x"], "x", labels=(labels, None))
    assert a.toarray().tolist() == [[0, 0], [0, 7], [5, 0]]
    assert kept.tolist() == (
        labels.to_pylist() if hasattr(labels, "type") else [*np.array(labels).tolist()]
    )
    assert free.tolist() == [5, 7]


@pytest.mark.parametrize(
    ("ids", "labels", "shown"),
    [
        (["b", "z", "a"], ["b"], "'z'"),
        ([1, 257], np.array([1], "i1"), "257"),
        ([1, -1], np.array([1, 2**64 - 1], "u8"), "-1"),
        ([1, 2**53 + 1], [1.0, 2.0**53], str(2**53 + 1)),
        ([1, 2**63 - 1], [1.0, 2.0**63], str(2**63 - 1)),
        ([1, 2.0**63], [1, 2**63 - 1], r"9\.2\S+"),
        ([1, 1.5], [1, 2], "1.5"),
        (np.array([0, 1], "M8[s]"), np.array([0], "M8[D]"), "1970-01-01T00:00:01"),
    ],
)
def test_an_id_outside_the_labels(ids, labels, shown):
    with pytest.raises(ValueError, match=rf"'i' has the id {shown} in row 1 .* not in labels\[0\]"):
        st.from_table({"i": ids}, "i", labels=[labels])


@pytest.mark.parametrize(
    "dtype", ["M8[D]", "M8[7D]", "M8[10s]", "M8[M]", "m8[D]", "m8[h]", "m8[5ms]"]
)
@pytest.mark.parametrize("make", [np.array, list])
def test_units_of_time(dtype, make):
    ids = np.array([2, -1, 2], dtype)
    a, (labels,) = st.from_table({"id": make(ids)}, "id")
    np.testing.assert_array_equal(labels, ids[1:])
    assert a.toarray().tolist() == [1, 2]


@pytest.mark.parametrize(
    "labels", [[2.5, 1.0], [True, False], [dt.datetime(2024, 1, 2, 10), dt.datetime(2023, 1, 2)]]
)
def test_csv_ids_take_the_type_of_the_labels(tmp_path, labels):
    path = csv(pa.table({"id": [labels[1], *labels]}), tmp_path)
    assert st.from_table(path, "id", labels=[labels])[0].toarray().tolist() == [1, 2]


def test_two_csv_files_line_up(tmp_path):
    (tmp_path / "a.csv").write_text("id\n7\n007\nx\n")
    (tmp_path / "b.csv").write_text("id\n7\n")
    _, text = st.from_table(tmp_path / "a.csv", "id")
    assert st.from_table(tmp_path / "b.csv", "id", labels=text)[0].toarray().tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="the id '007' in row 1"):
        st.from_table(tmp_path / "a.csv", "id", labels=[[7]])


@pytest.mark.parametrize(
    ("column", "options", "error", "message"),
    [
        ([1, 2], {"table": [[1]]}, TypeError, "must be a pandas, Polars or Arrow table"),
        ([1, 2], {"coords": []}, ValueError, "must name 1 to 64 columns"),
        ([1, 2], {"coords": {"i"}}, TypeError, "has a set where the name of a column belongs"),
        ([1, 2], {"values": ["j"]}, TypeError, "#3 'values' has a list"),
        ([1, 2], {"duplicates": "add"}, ValueError, "'duplicates' is 'add', but must be 'sum'"),
        ([1, 2], {"format": "csc"}, ValueError, "the csc format has 2 dimensions"),
        ([1, 2], {"labels": [1, 2]}, ValueError, "'labels' has 2 items, but needs 1"),
        ([1, 2], {"labels": {"i": [1]}}, TypeError, "'labels' must be a tuple"),
        (["a"], {"labels": ["a"]}, TypeError, "labels[0] must be a sequence, not str"),
        ([1, 2], {"labels": [[2, 1, 2]]}, ValueError, "holds 2 twice, at positions 0 and 2"),
        ([1, 2], {"labels": [[1, None]]}, ValueError, "missing label at position 1"),
        ([1, 2], {"labels": [["1", "2"]]}, ValueError, "the ids are int64, and the labels string"),
        ([1, 2], {"labels": [[]]}, ValueError, "has the id 1 in row 0"),
        ([1], {"values": "j"}, ValueError, "columns 'j' and 'i' differ in length"),
        ([1], {"coords": ["i", "j"]}, ValueError, "columns 'i' and 'j' differ in length"),
        (["a"], {"values": "i"}, TypeError, "column 'i' must hold numbers, but holds string"),
        ([None], {}, ValueError, "missing id in row 0"),
        ([1, "1"], {}, TypeError, "column 'i' cannot be converted"),
        (["1", 1], {}, TypeError, "column 'i' cannot be converted"),
        (["a", b"a"], {}, TypeError, "'a' would become b'a'"),
        ([DAYS[0], dt.datetime(2024, 2, 29, 5)], {}, TypeError, "would become"),
        ([0.5, 2**53 + 1], {}, TypeError, "column 'i' cannot be converted"),
        ([2**64], {}, TypeError, "column 'i' cannot be converted"),
        (["\ud800"], {}, TypeError, "column 'i' cannot be converted"),
        ([[1]], {}, TypeError, "ids must be text, dates or numbers"),
        (np.eye(2), {}, ValueError, "must have one dimension"),
    ],
)
def test_refusals(column, options, error, message):
    with pytest.raises(error, match=f"^from_table: .*{re.escape(message)}"):
        st.from_table(**{"table": {"i": column, "j": [3, 4]}, "coords": "i"} | options)


def test_pandas_refusals():
    pd = pandas()
    table = pd.DataFrame([[1, 2, 3]], columns=["a", "a", "b"])
    assert st.from_table(table, "b")[1][0].tolist() == [3]
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        st.from_table(table, "a")
    with pytest.raises(TypeError, match="would become"):
        st.from_table({"i": [pd.Timedelta(1), pd.Timedelta(2)]}, "i")
    for ids in pd.period_range("2024", periods=2, freq="M"), pd.cut([1, 2], 2):
        with pytest.raises(TypeError, match="ids must be text, dates or numbers"):
            st.from_table({"i": ids}, "i")


def test_folder_names_stay_as_they_are(tmp_path):
    pq.write_to_dataset(pa.table({"i": ["007", "7"], "j": [5, 5], "x": [1, 2]}), tmp_path, [*"ij"])
    assert entries(*st.from_table(tmp_path, [*"ij"], "x")) == {("007", 5): 1, ("7", 5): 2}


def test_files_of_different_types(tmp_path):
    first = {"i": ["a"], "j": [7], "x": np.float32([1])}
    second = {"i": pa.array(["b"], pa.large_string()), "j": ["007"], "x": [0.1]}
    pq.write_table(pa.table(first), tmp_path / "first")
    pq.write_table(pa.table(second), tmp_path / "second")
    assert entries(*st.from_table(tmp_path, "i", "x")) == {("a",): 1, ("b",): 0.1}
    assert entries(*st.from_table(tmp_path / "second", "j")) == {("007",): 1}
    with pytest.raises(ValueError, match="Field j has incompatible types"):
        st.from_table(tmp_path, "j")


def test_bad_parquet_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        st.from_table(tmp_path / "a.parquet", "user")
    path = parquet(pa.table(EVENTS), tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"from_table: .*a\.parquet: "):
        st.from_table(path, "user")


def test_nothing_is_shared_or_set():
    table, given, count = {"i": np.arange(3), "x": np.ones(3)}, np.arange(3), pa.cpu_count()
    for rule in [*RULES, "error"]:
        a, (labels,) = st.from_table(table, "i", "x", labels=[given], duplicates=rule)
        a.data[:], labels[:] = 9, 9
    assert (table["x"].tolist(), given.tolist(), pa.cpu_count()) == ([1] * 3, [0, 1, 2], count)


@pytest.mark.parametrize("days", [2**32, -(2**32)])
def test_a_date_that_would_wrap_is_refused(days):
    with pytest.raises(ValueError, match="column 'day' has a date over"):
        st.from_table({"day": np.array([0, days], "M8[D]")}, "day")

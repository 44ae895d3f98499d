"""What the text formats share: numbers, lines, blocks and memory."""

import codecs
import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as hs
from support.samples import BFLOAT16, assert_same_bits, random_array
from support.text_files import as_file, assert_same_entries, buffers_of, market, written

import sptensor as st
from sptensor._io.text.reader import MAX_LINE_BYTES

CLEAN = market("coordinate real general", "% a", "3 4 3", "1 1 1.5", "3 4 -2", "2 2 7e-3")
EXPECTED = st.coo_array(([1.5, -2, 7e-3], ([0, 2, 1], [0, 3, 1])))
BANNER, REST = CLEAN.split("\n", 1)
MALFORMED = "1e 1e+ 1d . - +-1 ++1 1.2.3 0x10 1_0 5% 1.#INF 1f \N{MINUS SIGN}1 1e5e5"
LOOSE = {
    "upper case": CLEAN.upper(),
    "one percent": CLEAN[1:],
    "indents": " " + CLEAN.replace("\n", "\n \t"),
    "tabs": CLEAN.replace(" ", "\t"),
    "columns": CLEAN.replace(" ", "    ").replace("\n", "  \n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "comment lines": "% a\n" + CLEAN.replace("\n", "\n% 1 1 1\n #\n"),
    "comments after numbers": BANNER + "\n" + REST.replace("\n", " % 5\n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN[:-1],
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian UTF-16": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "Latin-1 comment": CLEAN.replace("% a", "% Größe\x85").encode("latin-1"),
}


def value_of(token, field):
    return st.mmread(as_file(market(f"coordinate {field} general", "1 1 1", f"1 1 {token}"))).data


@pytest.mark.parametrize("name", LOOSE)
def test_loose_layout(name, any_threads):
    assert_same_entries(st.mmread(as_file(LOOSE[name])), EXPECTED)
    for size in range(4, 24):
        with buffers_of(size):
            assert_same_entries(st.mmread(as_file(LOOSE[name])), EXPECTED)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [5, 6, 7, 50, 5000])
def test_the_first_fault_is_named_by_its_line(end, size, any_threads):
    lines = [*["1 2 3", "", "# a"] * 30, "1 2 x", *["y 2 3"] * 30]
    with buffers_of(size), pytest.raises(ValueError, match="<BytesIO>, line 91: the value 'x'"):
        st.read_tns(as_file(end.join(lines)))


@pytest.mark.parametrize(
    ("token", "field", "expected"),
    [
        ("2.5D+02", "real", 250.0),
        ("-1d-1", "real", -0.1),
        ("+1.5", "real", 1.5),
        (".01", "real", 0.01),
        ("12.", "real", 12.0),
        ("-0", "real", -0.0),
        ("-1e-999", "real", -0.0),
        ("4.9e-324", "real", 5e-324),
        ("9007199254740993", "real", 2.0**53),
        ("9007199254740993." + "0" * 900 + "1", "real", 2.0**53 + 2),
        ("+Infinity", "real", np.inf),
        ("NaN", "real", np.nan),
        ("3e+05", "integer", 300000),
        ("+12.00", "integer", 12),
        ("0" * 30 + "7", "integer", 7),
        ("0e99999999999999999999", "integer", 0),
        ("1.152921504606846977e18", "integer", 2**60 + 1),
        (-(2**63), "integer", -(2**63)),
        (2**64 - 1, "unsigned-integer", 2**64 - 1),
        ("1D0 -.5", "complex", 1 - 0.5j),
    ],
)
def test_number(token, field, expected):
    assert_same_bits(value_of(token, field), np.array([expected]))


@pytest.mark.parametrize(
    ("token", "field", "cause"),
    [
        ("2.9", "integer", "not an integer"),
        ("1e-1", "integer", "not an integer"),
        ("nan", "integer", "not an integer"),
        (2**63, "integer", "out of range for int64"),
        ("1e99999999999999999999", "integer", "out of range for int64"),
        (-1, "unsigned-integer", "out of range for uint64"),
        (2**64, "unsigned-integer", "out of range for uint64"),
        ("2,5", "real", "not a number; numbers take a decimal point"),
        *[(token, "real", "not a number") for token in MALFORMED.split()],
    ],
)
def test_not_a_number_of_the_field(token, field, cause):
    with pytest.raises(ValueError, match=f"line 3: the value '.*' is {cause}"):
        value_of(token, field)


@pytest.mark.parametrize(
    ("token", "dtype"),
    [("-1E310", "f8"), ("-1e39", "f4"), ("-65520", "f2"), ("1e39", BFLOAT16), ("1-1e39j", "c8")],
)
def test_too_large_a_number_is_refused(token, dtype):
    with pytest.raises(ValueError, match=f"line 2: the value '{token}' is out of range for"):
        st.read_tns(as_file(f"1 1\n2 {token}\n3 3\n"), dtype=dtype)


@pytest.mark.parametrize(
    ("token", "dtype", "expected"),
    [
        ("1.00000005960464477539062500001", "f4", 1 + 2**-23),
        ("1.000488281250001", "f2", 1 + 2**-10),
        ("1.003906250000001", BFLOAT16, 1 + 2**-7),
    ],
)
def test_a_narrow_float_does_not_round_to_a_tie_first(token, dtype, expected):
    assert st.read_tns(as_file(f"1 {token}"), shape=(1,), dtype=dtype).item(0) == expected


@pytest.mark.parametrize("dtype", "bhipBHIP")
def test_integer_limits(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert st.read_tns(as_file(f"1 {low}\n2 {high}"), shape=(2,), dtype=dtype).data.tolist() == [
        low,
        high,
    ]
    for beyond in (low - 1, high + 1):
        with pytest.raises(ValueError, match=f"'{beyond}' is out of range for {np.dtype(dtype)}"):
            st.read_tns(as_file(f"1 {beyond}"), dtype=dtype)


def test_printed_numbers_are_exact(any_threads):
    edges = [sign * (10**k + step) for k in range(19) for step in (-1, 0, 1) for sign in (1, -1)]
    integers = np.array([*edges, 2**60 + 1, -(2**63), *range(0, 10**8, 99_989)])
    bits = np.random.default_rng(0).integers(0, 2**64, 5000, "u8").view("f8")
    reals = np.array([*bits[~np.isnan(bits)], *integers, -0.0, np.inf, np.nan, -np.nan])
    for values, convert in ((integers, int), (reals, float)):
        text = written(st.mmwrite, values)
        assert_same_bits(np.array([convert(line) for line in text.splitlines()[3:]]), values)
        assert_same_bits(st.mmread(as_file(text)), values)


@given(hs.floats(-1e300, 1e300), hs.sampled_from("eEfg"), hs.integers(0, 25))
def test_any_spelling_reads_as_python_reads_it(number, style, digits):
    token = f"{number:.{digits}{style}}"
    assert_same_bits(value_of(token.replace("E", "D"), "real"), np.array([float(token)]))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", ""])
@pytest.mark.parametrize("before", [0, 3000])
def test_the_limit_on_a_line(end, before):
    def text(length):
        return as_file("1 1\n" * before + "1" + " " * (length - 2) + "2" + end)

    assert st.read_tns(text(MAX_LINE_BYTES), shape=(1,)).data[-1] == 2
    with pytest.raises(ValueError, match=f"line {before + 1}: .* limit of 1048576 bytes"):
        st.read_tns(text(MAX_LINE_BYTES + 1))


def test_an_endless_line_is_refused_early():
    file = as_file(b"1" * 40_000_000)
    with pytest.raises(ValueError, match=r"line 1: .* longer than the limit"):
        st.read_tns(file)
    assert file.tell() < 20_000_000


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "text",
    [
        market("coordinate real general", "9 9 100000000", "1 1 1"),
        market("array real symmetric", "10000 10000", "1"),
        "sptensor\n1\n9\n100000000\n1 1\n",
    ],
)
def test_a_false_count_allocates_nothing(text):
    def refused():
        with pytest.raises(ValueError, match="but the file has 1"):
            (st.read_tns if text[0] == "s" else st.mmread)(as_file(text))

    assert peak_bytes(refused) < 500_000


def test_columns_keep_their_contents_as_they_grow():
    a = random_array((10**6, 10**6), 700_000, "c16")
    b = st.mmread(as_file(written(st.mmwrite, a)))
    assert_same_bits(b.data, a.data)
    np.testing.assert_array_equal(b.coords, a.coords)
    b.data[-1] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        b.row.flags.writeable = True


@pytest.mark.parametrize("count", [0, 3, 400_000])
def test_what_is_read_owns_its_data(count):
    a = random_array((10**6, 10**6), count, format="csr")
    b = st.mmread(as_file(written(st.mmwrite, a)))
    c = st.load_npz(as_file(written(st.save_npz, a, compressed=False)))
    for view in (b.data, c.data):
        assert view.base.flags.owndata
        assert view.base.shape == view.shape


def spellings(rng, count):
    """Values as programs print them, at and beyond the limits of the parser's fast path."""

    def digits(most):
        return "".join(rng.choice(list("0001234567899"), rng.integers(most + 1)))

    for _ in range(count):
        whole = rng.choice(["0", "1" + digits(1), "9" + digits(8)])
        fraction = rng.choice(["", "." + digits(19), ".000000" + digits(20)])
        exponent = rng.choice(["", "", "e", "E-", "e+", "e-0"])
        yield rng.choice(["", "-"]) + whole + fraction + (exponent and exponent + "2" + digits(1))


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
@pytest.mark.parametrize(("blank", "end"), [(" ", "\n"), ("\t", "\r\n")])
def test_plain_lines_read_as_python_reads_them(rank, blank, end):
    rng = np.random.default_rng(rank)
    # Short lines in between keep the fast path from being left out after a line that it declines.
    tokens = [token for value in spellings(rng, 400) for token in (value, *["-7"] * 17)]
    coords = rng.integers(0, 10 ** rng.integers(1, 9, (len(tokens), rank)))
    coords[::18, 0] += rng.choice([0, 10**8], 400, p=[0.9, 0.1])
    lines = (blank.join([*map(str, row), token]) for row, token in zip(coords, tokens, strict=True))
    a = st.read_tns(as_file(end.join(lines)), base=0)
    assert_same_bits(a.data, np.array([float(token) for token in tokens]))
    np.testing.assert_array_equal(a.coords, coords.T)


@pytest.mark.parametrize("field", ["real", "integer", "unsigned-integer", "pattern"])
def test_a_line_reads_the_same_after_many_plain_ones(field):
    """The first lines of a file never take the fast path."""

    def outcome(line, before):
        plain = ["1 1" if field == "pattern" else "1 1 1"] * before
        text = market(f"coordinate {field} general", f"9 9 {before + 1}", *plain, line)
        try:
            a = st.mmread(as_file(text))
        except ValueError as error:
            return str(error).replace(f"line {before + 3}:", "")
        return a.row[-1], a.col[-1], a.data[-1].tobytes()

    values = f"{MALFORMED} 5 -5 -0 5. 5.0 5e1 5e-1 5e1. 5e--1 5e+ 5-1 5.-1 -.5 5e-400 5x 1234567890"
    lines = [f"2 3 {value}" for value in values.split()]
    lines += ["2", "2 3", "2 3 ", "2 3 4 5", "0 3 4", "2 10 4", "2,3 4", "2 3,4", "2.0 3", "2 3x"]
    for line in lines:
        assert outcome(line, 40) == outcome(line, 0), line


@pytest.mark.parametrize("size", [100, 4096])
def test_threads_read_a_file_on_disk_in_parts(size, tmp_path, any_threads):
    a = random_array((90, 70), 1000)
    st.mmwrite(tmp_path / "a.mtx", a)
    with buffers_of(size):
        assert_same_entries(st.mmread(tmp_path / "a.mtx"), a)


def test_a_write_that_fails_while_threads_print_is_raised(any_threads):
    class Full(io.BytesIO):
        def write(self, text):
            if self.tell() > 100:
                raise OSError("no room")
            return super().write(text)

    with pytest.raises(OSError, match="no room"):
        st.mmwrite(Full(), st.eye_array(150_000))


class Trickle(io.RawIOBase):
    """A stream that cannot seek, and moves one byte at a time."""

    def __init__(self, text=b""):
        self.file = as_file(text)

    def readinto(self, buffer):
        return self.file.readinto(memoryview(buffer)[:1])

    def write(self, text):
        return self.file.write(text[:1])


@pytest.mark.parametrize("name", ["CRLF", "UTF-8 mark", "UTF-16"])
def test_short_reads(name):
    assert_same_entries(st.mmread(Trickle(LOOSE[name])), EXPECTED)


def test_short_writes():
    stream = Trickle()
    st.mmwrite(stream, EXPECTED)
    assert stream.file.getvalue() == written(st.mmwrite, EXPECTED)

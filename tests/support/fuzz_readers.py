"""The fuzz target. `fuzz/run` drives it with atheris, and test_fuzz.py with seeded mutations.

An input's first byte chooses the reader, and its second the size of the buffer.
"""

import io
import re
import sys
from contextlib import nullcontext
from fractions import Fraction
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["sptensor"]) if __name__ == "__main__" else nullcontext():
    import numpy as np

    import sptensor as st
    from sptensor._core.runtime import threads
    from support.samples import DTYPES
    from support.text_files import assert_same_entries, buffers_of, market, written

DECIMAL = re.compile(rb"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eEdD]([+-]?\d+))?")
SPECIAL = re.compile(rb"([+-]?(?:inf|infinity|nan))((?<=nan)\(\w*\))?", re.IGNORECASE)


def outcome(read, text):
    try:
        return read(io.BytesIO(text))
    except ValueError as error:
        message = str(error)
    assert re.match(r"\w+: <BytesIO>(, line \d+)?: \S", message), message
    return message


def check_text(read, write, text, buffer):
    """The result or error is the same for any buffer size, and a result round-trips."""
    result = outcome(read, text)
    grain = threads.set_grain(1)
    st.set_num_threads(3)
    try:
        with buffers_of(buffer):
            again = outcome(read, text)
    finally:
        threads.set_grain(grain)
        st.set_num_threads(None)
    if isinstance(result, str):
        assert again == result
        return None
    assert_same_entries(again, result)
    if result.dtype in ("i8", "u8", "f8", "c16"):
        assert_same_entries(write(result), result)
    return result


def check_market(text, buffer):
    def write(a):
        return (
            st.mmread(io.BytesIO(written(st.mmwrite, a, symmetry="general"))) if a.ndim < 3 else a
        )

    return check_text(st.mmread, write, text, buffer)


def check_tns(text, buffer, dtype=None):
    def write(a):
        return st.read_tns(io.BytesIO(written(st.write_tns, a, header="toolbox")), dtype=a.dtype)

    return check_text(lambda file: st.read_tns(file, dtype=dtype), write, text, buffer)


def python_number(token, dtype):
    """What Python's own arithmetic makes of a token, or None if the token is to be refused."""
    if special := SPECIAL.fullmatch(token):
        return float(special[1]) if dtype == "f8" else None
    if not (parts := DECIMAL.fullmatch(token)):
        return None
    digits, exponent = parts[1].decode(), max(-9999, min(int(parts[2] or 0), 9999))
    if dtype == "f8":
        return None if np.isinf(number := float(f"{digits}e{exponent}")) else number
    exact = Fraction(digits) * Fraction(10) ** exponent
    return int(exact) if exact.denominator == 1 and -(2**63) <= exact < 2**63 else None


def check_number(text, buffer):
    token = re.sub(rb"[ \t\r\n]", b"", text)
    for dtype in ("f8", "i8"):
        result = outcome(partial(st.read_tns, shape=(1,), dtype=dtype), b"1 1\n1 " + token)
        expected = python_number(token, dtype)
        if expected is None:
            assert "line 2" in result
        else:
            assert result.data[1:].tobytes() == np.array(expected, dtype).tobytes()
    return None if expected is None else result


def check_npz(text, buffer):
    result = outcome(st.load_npz, text)
    if isinstance(result, str):
        return None
    result.check_format()
    return result


def check_edges(text, buffer, **options):
    def write(a):
        lines = (f"{i} {j} {weight}\n" for i, j, weight in zip(*a.coords, a.data, strict=True))
        again = st.read_edges(io.StringIO("".join(lines)), shape=a.shape)
        np.copyto(again.data, a.data, where=np.isnan(a.data))  # Text loses the sign of a NaN.
        return again

    def read(file):
        return st.read_edges(file, **options)[0] if options else st.read_edges(file)

    return check_text(read, write, text, buffer)


FIRST_FOR_EDGES = 4 + len(DTYPES)
CHECKS = [
    *(check_market, check_number, check_npz, check_tns),
    *(partial(check_tns, dtype=dtype) for dtype in DTYPES),
    check_edges,
    partial(check_edges, relabel=True),
    partial(check_edges, relabel=True, symmetric=True),
]


def check(data):
    """Return the array that the input gives, or None if it is refused as it should be."""
    if len(data) < 2:
        return None
    return CHECKS[data[0] % len(CHECKS)](data[2:], 4 + data[1])


def seeds():
    texts = [
        market(
            "coordinate real general", "% a", "3 4 3", "1 1 1.5", "", " 3\t4 -2D+01 % b", "2 2 7"
        ),
        market("coordinate complex hermitian", "3 3 2", "2 1 1 -2", "3 3 4e0 0"),
        market("coordinate integer skew-symmetric", "3 3 2", "2 1 3e+05", "1 3 -7"),
        market("coordinate pattern symmetric", "3000000000 3000000000 2", "2 1", "2999999999 3"),
        market("vector coordinate unsigned-integer general", "4 1", "2 18446744073709551615"),
        market("tensor coordinate real general", "2 2 2 1", "1 2 1 nan"),
        market("array real symmetric", "2 2", "1", ".5", "inf").replace("\n", "\r\n"),
        market("array complex general", "1 2", "1 2", "3 4").replace("\n", "\r"),
    ]
    tensors = [
        "# a\n1 2 3 1\n2 1 1 0\n12345678 1 4294967297 100",
        "2\n3 3\n1 1 0.5\n3 3 1e300\n",
        "sptensor\n1\n5\n2\n1 9007199254740993\n5 -1\n",
        "1 1 1.5-2e-3j\n2 2 4j\n",
    ]
    numbers = ["-12.5e+3", "+.01D2", "9223372036854775807", "1e-400", "1797693134862315808e290"]
    arrays = [st.coo_array([[[0, 1.5]]]), st.csr_array([[0, 2]], dtype="bfloat16")]
    yield from (b"\0\3" + text.encode() for text in texts)
    yield b"\0\3" + texts[1].encode("utf-16")
    yield from (b"\1\0" + number.encode() for number in numbers)
    for compressed in (True, False):
        yield from (b"\2\0" + written(st.save_npz, a, compressed) for a in arrays)
    for reader in range(3, FIRST_FOR_EDGES):
        yield from (bytes([reader, reader]) + text.encode() for text in tensors)
    edges = [
        "# a\n0\t1\n1\t4294967297\n",
        'from,to,w\r\n"1","2",0.5\r\n3,1,1e300\r\n,,\r\n',
        "% a\n1;2;3\n2 ; 1 ; 3\n",
        'source target\né "b c"\n007 é\n',
        "a,b,1\nb c,a,-2 # d\n",
    ]
    for reader in range(FIRST_FOR_EDGES, len(CHECKS)):
        yield from (bytes([reader, reader]) + text.encode() for text in edges)
    yield from (b"\3\3" + text.encode() for text in texts)


if __name__ == "__main__":
    for number, seed in enumerate(seeds()):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()

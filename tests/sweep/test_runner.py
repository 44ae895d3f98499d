"""The runner fails a row that is at fault, even at one combination."""

import numpy as np
import pytest
from sweep.references import refuse
from sweep.table import Row, run

import sptensor as st
from sptensor._core.runtime import threads

AXES = {"formats": ["csr", "coo"], "dtypes": ["i1", "f8"], "cases": ["plain", "stored zeros"]}


def wrong_at_one_combination(a, s, option):
    return a * (2 if (s.dtype, s.case, option) == ("f8", "stored zeros", 3) else 1)


def ignoring_one_spelling(a, dtype):
    return a.copy() if dtype is np.dtype("f8") else a.astype(dtype)


def sorting_its_operand(a):
    result = a.copy()
    a.data.sort()
    return result


FAULTS = {
    "value": (wrong_at_one_combination, {"options": {"option": [1, 2, 3]}}, "^got\n"),
    "dtype": (lambda a: a.astype("c16"), {}, "got dtype complex128"),
    "format": (lambda a: a.tocsr(True), {"gives": lambda s: s.format}, "is csr, not coo"),
    "operand": (sorting_its_operand, {}, "a was changed"),
    "sharing": (lambda a: a.T.T, {}, "shares memory with a"),
    "untried option": (
        lambda a, option: a.copy(),
        {"options": {"option": [False, True]}, "when": lambda option: option},
        "never tried",
    ),
}


@pytest.mark.parametrize(("call", "keywords", "message"), FAULTS.values(), ids=FAULTS)
def test_a_wrong_result(call, keywords, message):
    with pytest.raises(AssertionError, match=message):
        run(Row("f", call, lambda a: a, **AXES, **keywords))


def test_an_ignored_spelling():
    options = {"dtype": [np.dtype("f8")]}
    with pytest.raises(AssertionError, match="got dtype int8"):
        run(Row("f", ignoring_one_spelling, lambda a: a.astype("f8"), options, **AXES))


@pytest.mark.skipif(not threads.HAS_THREADS, reason="this build has no threads")
def test_a_fault_of_the_threaded_path():
    with pytest.raises(AssertionError, match="3 threads"):
        run(Row("f", lambda a: a * st.get_num_threads(), lambda a: a, **AXES))


def test_a_refusal_must_be_just_where_the_reference_has_one():
    with pytest.raises(TypeError):
        run(Row("f", lambda a: refuse(TypeError), lambda a: a, raises=TypeError, **AXES))
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        run(Row("f", lambda a: a.copy(), lambda: refuse(TypeError), raises=TypeError, **AXES))

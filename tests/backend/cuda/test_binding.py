"""Each entry of the binding refuses an array that its kernel would misread or overrun."""

from importlib import import_module

import numpy as np
import pytest
from support.gpus import LAUNCHES

index, flags = np.arange(4, dtype="i4"), np.ones(4, "i1")
vector, rows, runs = np.ones(4, "f4"), np.ones((4, 2), "f4"), np.arange(5)

# The arguments after the stream. An array in a list comes as `Batches`.
CALLS = {
    "add_atomically": [[rows], [rows], index],
    "cast": [rows, rows],
    "compare_neighbours": [np.ones(5, "i1"), index, False],
    "dot_rows": [vector, rows, index, rows, index],
    "extremes": [index, index, "allocate"],
    "flatten": [index, index, index, 4],
    "fold": ["dot", "fresh", [rows], [rows], runs, index, index, None, vector, b"", "allocate"],
    "mark_nonzero": [flags, vector],
    "search": [index, index, index, 0],
    "select": [index, flags, "allocate"],
    "sort": [index, vector, index, vector, 2, "allocate"],
    "take": [rows, rows, index],
    "unflatten": [index, index, index, 2],
}


def launch(gpu, name, position=None, spoil=None):
    arrays = import_module("sptensor._backend.cuda.arrays")
    binding = import_module("sptensor._backend.cuda.binding")

    def argument(k, value):
        if isinstance(value, list):
            return binding.Batches(argument(k, value[0]), 0, 1, arrays.copy_array)
        if isinstance(value, np.ndarray):
            return spoil(value) if k == position else gpu.put(value)
        return arrays.scratch if isinstance(value, str) and value == "allocate" else value

    with gpu.current():
        getattr(binding, name)(arrays.stream(), *(argument(*x) for x in enumerate(CALLS[name])))


def every_array(kinds=(np.ndarray, list), but=()):
    found = [(f, k) for f in LAUNCHES for k, x in enumerate(CALLS[f]) if isinstance(x, kinds)]
    return pytest.mark.parametrize(("name", "position"), [x for x in found if x not in but])


def test_every_entry_is_tried(gpu):
    binding = import_module("sptensor._backend.cuda.binding")
    names = {name for name, value in vars(binding).items() if callable(value) and name[0].islower()}
    take_no_array = "check check_dtype check_length device_count follow probe require versions"
    assert names - {*take_no_array.split()} == {*LAUNCHES} == {*CALLS}
    for name in LAUNCHES:
        launch(gpu, name)


@every_array(but=[("cast", 0), ("cast", 1), ("mark_nonzero", 1)])
def test_another_dtype_is_refused(gpu, name, position):
    with pytest.raises(TypeError, match="a kernel was given dtype"):
        launch(gpu, name, position, lambda x: gpu.put(x.astype("c8")))


@every_array(but=[("search", 1)])
def test_a_short_array_is_refused(gpu, name, position):
    with pytest.raises(ValueError, match="a kernel was given a length"):
        launch(gpu, name, position, lambda x: gpu.put(x[..., :-1]))


@every_array(np.ndarray)
def test_a_strided_array_is_refused(gpu, name, position):
    with pytest.raises(ValueError, match="a kernel needs a contiguous array"):
        launch(gpu, name, position, lambda x: gpu.put(x.repeat(2, 0))[::2])

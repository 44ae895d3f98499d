"""Fill values: which values count as the fill, and which fill stores the least."""

from typing import Any

import numpy as np

from sptensor._arguments.values import as_values
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, take
from sptensor._backend.cpu.dense import unflatten
from sptensor._backend.cpu.entries import true_positions
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates
from sptensor._structure.filters import filter_entries
from sptensor._tuning.operations import FILL_SAMPLE_SIZE
from sptensor._typing import Array as Dense
from sptensor._typing import DType


def as_fill(function: str, value: Any, dtype: DType) -> Any:
    """Return a user's fill value as a scalar of `dtype`."""
    if np.ndim(value):
        raise TypeError(f"{function}: 'fill_value' must be a number, not an array")
    number = np.asarray(value).item()
    fill = as_values(function, "'fill_value'", number, dtype)[()]
    if kind(dtype) not in "fc" and fill.item() != number:
        raise ValueError(f"{function}: 'fill_value' is {number}, which {dtype} cannot hold")
    return fill


def parts_of(values: Dense) -> tuple[Dense, Dense]:
    """Return the real and imaginary parts, which NumPy cannot do for complex32."""
    if kind(values.dtype) != "c":
        return values, np.zeros_like(values)
    pairs = as_contiguous(values)[..., None].view(f"f{values.itemsize // 2}")
    return pairs[..., 0], pairs[..., 1]


def differs(values: Dense, fill: Any, signed: bool = True) -> Dense:
    """Which values of a vector are not the fill. NaN is NaN, and if `signed`, -0.0 is not 0.0."""
    category = kind(values.dtype)
    if category == "c":
        pairs = zip(parts_of(values), parts_of(np.array([fill])), strict=True)
        return np.logical_or(*(differs(part, own[0], signed) for part, own in pairs))
    if category == "f" and fill != fill:
        return evaluate(np.equal, values, values)
    if category == "f" and signed and fill == 0:
        bits = f"u{values.itemsize}"
        return evaluate(np.not_equal, values.view(bits), np.array(fill).view(bits)[()])
    with np.errstate(invalid="ignore"):
        return evaluate(np.not_equal, values, fill)


def without_fill(entries: Coordinates, fill: Any, signed: bool = True) -> Coordinates:
    """Drop the entries that do not differ from the fill."""
    return filter_entries(entries, differs(entries.data, fill, signed))


def commonest(values: Dense) -> Any:
    """Return the commonest value in a sample, or zero if none repeats."""
    step = values.size // FILL_SAMPLE_SIZE | 1
    sample = values.flat[::step]
    distinct, counts = np.unique(sample.view(f"V{sample.itemsize}"), return_counts=True)
    if len(sample) != 1 and counts.max(initial=0) < 2:
        return values.dtype.type(0)
    return distinct.view(values.dtype)[counts.argmax()]


def entries_of_dense(dense: Dense, fill: Any) -> Coordinates:
    """Return the elements that are not the fill, of an array with at least one axis."""
    flat = as_contiguous(dense).reshape(-1)
    positions = true_positions(differs(flat, fill))
    coords = unflatten(positions, dense.shape)
    return Coordinates(take(flat, positions), coords, dense.shape, CANONICAL)


def filled(function: str, entries: Coordinates, fill: Any) -> Dense:
    """Return the dense array of entries without duplicates."""
    out = allocate.empty(function, entries.shape, entries.data.dtype)
    out[...] = fill
    if len(entries.data):
        out[entries.coords] = entries.data
    return out

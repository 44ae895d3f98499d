"""Random positions and values. A `Generator` is drawn from as SciPy draws, so seeds carry over."""

import math
from typing import Any

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._backend.cpu.allocate import check_fits
from sptensor._backend.cpu.dense import unflatten
from sptensor._backend.cpu.groups import group_coordinates
from sptensor._core.dtypes import kind
from sptensor._core.storage import coordinate_dtype
from sptensor._typing import Array, DType, Shape


def as_generator(function: str, rng: Any) -> "np.random.Generator":
    if rng is None or rng is np.random or isinstance(rng, np.random.RandomState):
        # The legacy generator would shuffle every position to choose a few, so it only seeds.
        rng = (rng or np.random).randint(2**32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{function}: 'rng' must be a Generator or a seed, not {rng!r}") from None


def distinct_positions(
    function: str, shape: Shape, density: float, rng: "np.random.Generator"
) -> tuple[list[Array], int]:
    """Sample a share `density` of the positions without replacement, as (coords, count)."""
    size, dtype = math.prod(shape), coordinate_dtype(shape)
    numerator, denominator = density.as_integer_ratio()
    if size <= MAX_AXIS_SIZE:
        count = min(round(density * size), size)
    else:
        count = min((numerator * size + denominator // 2) // denominator, size)
    check_fits(function, count, 16 + len(shape) * dtype.itemsize)
    if size <= MAX_AXIS_SIZE:
        offsets = rng.choice(size, count, replace=False)
        return unflatten(offsets, shape[::-1])[::-1] if shape else [], count
    coords = [np.empty(0, dtype) for _ in shape]
    while missing := count - len(coords[0]):
        drawn = [rng.integers(length, size=missing).astype(dtype) for length in shape]
        pooled = [np.concatenate(pair) for pair in zip(coords, drawn, strict=True)]
        coords = group_coordinates(pooled, shape)[0]
    return coords, count


def random_values(count: int, dtype: DType, rng: "np.random.Generator") -> Array:
    if kind(dtype) in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype)
    values = rng.random(count)
    if kind(dtype) == "c":
        return (values + 1j * rng.random(count)).astype(dtype, copy=False)
    return values.astype(dtype, copy=False)

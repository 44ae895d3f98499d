"""The sampled dense-dense product (SDDMM): a @ b at a sparse pattern's positions only."""

from sptensor._core.dtypes import kind
from sptensor._core.storage import to_coordinates
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.filters import drop_zeros
from sptensor._structure.promote import result_dtype
from sptensor._typing import AnyStorage, Array, S


def marked_entries(mask: S) -> S:
    """Return each position of a mask once. A stored zero marks one, but a stored False does not."""
    entries = coalesce(mask)
    return drop_zeros(entries) if kind(entries.data.dtype) == "b" else entries


def _checked_pattern(function: str, pattern: AnyStorage, a: Array, b: Array) -> AnyStorage:
    """Check that the pattern has the shape of a @ b, and return it with no duplicates or tail."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != len(b) or pattern.shape != (len(a), b.shape[1]):
        raise ValueError(
            f"{function}: argument #1 'pattern' has shape {pattern.shape}, but 'a' and 'b' have "
            f"shapes {a.shape} and {b.shape}; they must be (m, n), (m, k) and (k, n)"
        )
    if pattern.data.ndim > 1:
        pattern = sparsify_tail(to_coordinates(pattern), 2)
    return marked_entries(pattern)


def sampled_product(function: str, pattern: AnyStorage, a: Array, b: Array) -> AnyStorage:
    pattern = _checked_pattern(function, pattern, a, b)
    return pattern.with_data(pattern.backend.sddmm(function, pattern, a, b, result_dtype(a, b)))

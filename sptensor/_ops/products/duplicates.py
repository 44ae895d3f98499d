"""Duplicates in a product.

Kernels multiply each duplicate separately. That is right until a term is not finite: the entries 2
and -1 times infinity give NaN, where their sum gives infinity. Only then are they merged first.
"""

from collections.abc import Sequence

import numpy as np

from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import backend_of
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage, Array, Operand


def is_finite(values: Array) -> bool:
    if isinstance(values, np.ndarray):
        return bool(np.count_nonzero(evaluate(np.isfinite, values.ravel("K"))) == values.size)
    backend = backend_of(values)
    finite = backend.evaluate(np.isfinite, values)
    return not backend.any_exceeds(backend.evaluate(np.logical_not, finite), 0)


def merged_to_retry(operand: AnyStorage, product: Array, reuses: int = 1) -> AnyStorage | None:
    """Return the operand merged, if its duplicates may have spoiled these values of a product.

    The operand is not known to be canonical, and is expected in `reuses` such products.
    """
    # An operand of another dtype was merged when it was cast.
    if product.dtype.kind in "biu" or operand.data.dtype != product.dtype:
        return None
    # Finding the order reads the indices, but only once, where each product would be read anew.
    # On a GPU, each of those reads would also make the host wait.
    is_cheaper = not isinstance(product, np.ndarray) or len(operand.data) <= reuses * product.size
    if is_cheaper and operand.order == CANONICAL:
        return None
    if is_finite(product):
        return None
    merged = coalesce(operand)
    return merged if len(merged.data) < len(operand.data) else None


def operands_to_retry(operands: Sequence[Operand], product: Operand) -> list[Operand] | None:
    """As `merged_to_retry` for all the operands."""
    values = product.data if isinstance(product, AnyStorage) else product
    retried = None
    for k, x in enumerate(operands):
        if not isinstance(x, AnyStorage) or x.known_order == CANONICAL:
            continue
        if (merged := merged_to_retry(x, values)) is not None:
            retried = retried or list(operands)
            retried[k] = merged
    return retried

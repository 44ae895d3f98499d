"""Duplicates in a product.

Kernels multiply each duplicate separately. That is right until a term is not finite: the entries 2
and -1 times infinity give NaN, where their sum gives infinity. Only then are they merged first.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Storage, backend_of
from sptensor._structure.coalesce import coalesce
from sptensor._tuning.products import EXPECTED_PRODUCTS
from sptensor._typing import AnyStorage, Array, Operand

Product = TypeVar("Product", bound=Operand)


def is_finite(values: Array) -> bool:
    if isinstance(values, np.ndarray):
        return bool(np.count_nonzero(evaluate(np.isfinite, values.ravel("K"))) == values.size)
    backend = backend_of(values)
    finite = backend.evaluate(np.isfinite, values)
    return not backend.any_exceeds(backend.evaluate(np.logical_not, finite), 0)


def as_if_merged(multiply: Callable[..., Product], *operands: Any) -> Product:
    """Return multiply(*operands), done again with duplicates merged if they may have spoiled it.

    Operands that are not sparse storage are passed on as they are.
    """
    product = multiply(*operands)
    values: Any = product.data if isinstance(product, Storage) else product
    merged = None
    for k, x in enumerate(operands):
        if isinstance(x, AnyStorage) and _may_have_spoiled(x, values):
            canonical = coalesce(x)
            if len(canonical.data) < len(x.data):
                merged = merged or list(operands)
                merged[k] = canonical
    return product if merged is None else multiply(*merged)


def _may_have_spoiled(operand: AnyStorage, product: Array) -> bool:
    """Whether the operand may have duplicates, and these values of its product are not finite."""
    if operand.known_order == CANONICAL or product.dtype.kind in "biu":
        return False
    if operand.data.dtype != product.dtype:
        return False  # It was merged when it was cast.
    # The storage remembers its order, so that test is made once, and the other for each product.
    # CSC is often a temporary transpose. On a GPU, each test of a product makes the host wait.
    reuses = 1 if operand.format == "csc" else EXPECTED_PRODUCTS
    order_is_cheaper = (
        not isinstance(product, np.ndarray) or len(operand.data) <= reuses * product.size
    )
    return not (order_is_cheaper and operand.order == CANONICAL) and not is_finite(product)

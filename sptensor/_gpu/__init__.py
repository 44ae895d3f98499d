"""Operations on GPU arrays. Each module is imported on first use, since most of them need CuPy.

CuPy holds the arrays and copies them. The sorting, the arithmetic and the casts are our kernels.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sptensor._gpu import (
        arrays,
        calls,
        dense,
        fold,
        indices,
        products,
        reductions,
        scatter,
        sort,
        targets,
    )

__all__ = [
    "arrays",
    "calls",
    "dense",
    "fold",
    "indices",
    "products",
    "reductions",
    "scatter",
    "sort",
    "targets",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")

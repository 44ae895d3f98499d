"""The adapter that lets the functions of `scipy.sparse.linalg` and `csgraph` take our arrays."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from sptensor._api.conversion import asarray
from sptensor._arguments.messages import relabel_errors
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import is_sparse
from sptensor._ops.construct import foreign

# Gives SciPy's form of a sparse argument, from its name, its value and all the arguments.
Prepare = Callable[[str, sparray, dict[str, Any]], Any]


def as_scipy(array: sparray, format: str = "csr") -> Any:
    """Return a canonical copy with the same explicit zeros, which SciPy is free to change."""
    converted = array.asformat(format) if array.ndim == 2 else array.tocoo()
    return converted.to_scipy(copy=True)


def as_ours(result: Any) -> Any:
    """Convert a sparse result, or those in a tuple of results, and keep their format."""
    if type(result) is tuple:
        return tuple(map(as_ours, result))
    return asarray(result, format=result.format) if foreign.is_scipy(result) else result


def borrow(
    module: str, function: Callable[..., Any], prepare: Prepare, finish: Callable[[Any], Any]
) -> Callable[..., Any]:
    """Return `function` for `module`, with its signature and docstring."""
    name, names = function.__name__, list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def adapted(*args: Any, **options: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | options

        def convert(key: str, value: Any) -> Any:
            if not is_sparse(value):
                return value
            with relabel_errors(name):
                return prepare(key, asarray(value), given)

        converted = *map(convert, names, args), *args[len(names) :]
        return finish(function(*converted, **{key: convert(key, x) for key, x in options.items()}))

    adapted.__module__ = module
    return adapted

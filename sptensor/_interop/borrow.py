"""The adapter that lets the functions of `scipy.sparse.linalg` and `csgraph` take our arrays."""

import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, MutableMapping
from typing import Any

from sptensor._api.conversion import asarray
from sptensor._arguments.messages import relabel_errors
from sptensor._arrays import gate
from sptensor._core.dtypes import accumulator
from sptensor._ops.construct import foreign


class Call(ChainMap[str, Any]):
    """A call of one of SciPy's functions: a mapping of its arguments, with their defaults."""

    function: Callable[..., Any]
    name: str

    @property
    def given(self) -> MutableMapping[str, Any]:
        """The arguments that were passed or have been set since."""
        return self.maps[0]

    @property
    def first_parameter(self) -> str:
        return next(iter(self.maps[1]))

    def run(self) -> Any:
        return self.function(**self.given)


def as_scipy(function: str, what: str, value: Any, format: str = "csr") -> Any:
    """Return a canonical copy of a sparse matrix, which SciPy is free to change.

    Explicit zeros stay, except for False. The padding of BSR and DIA is dropped.
    """
    array = gate.borrow(function, what, value)
    with relabel_errors(function):
        converted = array.asformat(format) if array.ndim == 2 else array.tocoo()
        copy = converted.astype(accumulator(array.dtype), copy=False).to_scipy(copy=True)
    if copy.dtype == bool:
        copy.eliminate_zeros()
    return copy


def as_ours(result: Any) -> Any:
    """Convert a sparse result, or those in a tuple of results, and keep their format."""
    if type(result) is tuple:
        return tuple(map(as_ours, result))
    return asarray(result, format=result.format) if foreign.is_scipy(result) else result


def borrow(
    module: str, function: Callable[..., Any], answer: Callable[[Call], Any]
) -> Callable[..., Any]:
    """Return a function of `module` that looks like SciPy's, and hands each call to `answer`."""
    signature = inspect.signature(function)
    defaults = {name: p.default for name, p in signature.parameters.items()}

    @functools.wraps(function)
    def adapted(*args: Any, **options: Any) -> Any:
        try:
            signature.bind(*args, **options)
        except TypeError as error:
            raise TypeError(f"{function.__name__}: {error}") from None
        call = Call(dict(zip(defaults, args, strict=False)) | options, defaults)
        call.function, call.name = function, function.__name__
        return as_ours(answer(call))

    adapted.__module__ = module
    return adapted

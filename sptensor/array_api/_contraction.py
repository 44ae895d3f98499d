"""Contractions of arrays with any fill value, in time that follows their entries.

An array with the fill c is S + c, where S has a zero fill. A product of such sums expands to
contractions of zero-fill arrays, which the ordinary kernels compute. The expanded terms can cancel,
which is harmless only in exact arithmetic. So each dtype is reduced to whole numbers:

- Complex numbers are multiplied out, as real and imaginary parts.
- NaN and infinity are set aside, and the terms that they reach are counted.
- Finite floats are split into slices of so few bits that their sums are exact in a double.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from sptensor._arguments.values import unbroadcast
from sptensor._core.dtypes import kind
from sptensor._ops.products.duplicates import is_finite
from sptensor._ops.products.einsum import contract as zero_filled
from sptensor._ops.products.einsum.labels import Contraction, Labels, sizes_of
from sptensor._ops.reduce.sums import TOTAL_DTYPES
from sptensor._ops.shape.reshape import reshape
from sptensor._structure.filters import drop_zeros
from sptensor._typing import Array as Dense
from sptensor._typing import DType
from sptensor.array_api._array import Array, constant, from_dense, new
from sptensor.array_api._broadcast import apply
from sptensor.array_api._elementwise import astype
from sptensor.array_api._fills import parts_of
from sptensor.array_api._manipulation import broadcast_to, expand_dims
from sptensor.array_api._reductions import MIN_CHECKED_LENGTH, check_not_wrapped

_INT64, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)
_MANTISSA_BITS = 52


@np.errstate(all="ignore")
def contract(function: str, operands: Sequence[Any], contraction: Contraction) -> Array:
    """Contract Arrays and ndarrays."""
    sizes = sizes_of(function, contraction.inputs, [x.shape for x in operands])
    dtype = np.result_type(*(x.dtype for x in operands))
    shape = tuple(sizes[label] for label in contraction.output)
    if 0 in sizes.values():
        return constant(dtype.type(0), shape)
    sums = _Sums(function, *contraction, sizes)
    operands = [x if isinstance(x, Array) else unbroadcast(x) for x in operands]
    if not any(map(_has_fill, operands)) and all(map(_has_finite_elements, operands)):
        total = sums.of_whole_numbers(operands, dtype)
    elif kind(dtype) == "b":
        total = sums.shortened(operands).of_whole_numbers(operands, _INT64)
    elif kind(dtype) in "iu":
        total = sums.of_whole_numbers(operands, TOTAL_DTYPES[kind(dtype)])
    elif kind(dtype) == "f":
        total = sums.of_reals(operands)
    else:
        total = sums.of_complex_numbers(operands)
    total = astype(total, dtype, copy=False)
    is_long = sums.length >= MIN_CHECKED_LENGTH and kind(dtype) in "iu"
    if is_long and any(_has_fill(x) or _is_broadcast(x) for x in operands):
        check_not_wrapped(function, total, sums.of_finite_reals(operands))
    return total if total.shape == shape else broadcast_to(total, shape)


def _has_fill(x: Any) -> bool:
    return isinstance(x, Array) and bool(x._fill != 0)


def _is_broadcast(x: Any) -> bool:
    return isinstance(x, Array) and x._stored.shape != x.shape


def _values(x: Any) -> Dense:
    return x._stored.data if isinstance(x, Array) else x


def _has_finite_elements(x: Any) -> bool:
    if kind(x.dtype) not in "fc":
        return True
    return is_finite(_values(x)) and (not isinstance(x, Array) or bool(np.isfinite(x._fill)))


def _mapped(formula: Callable[[Dense], Any], x: Any) -> Any:
    """Apply an element-wise formula. An Array keeps its entries, and a dense array stays dense."""
    if not isinstance(x, Array):
        return np.asarray(formula(x))
    entries = x._compact
    values = np.ascontiguousarray(formula(entries.data))
    return new(entries.with_data(values), formula(np.array([x._fill]))[0], x.shape)


def _with_entries(x: Any, values: Dense, fill: float = 0.0) -> Any:
    """Return `x` with other values, in the order of its `_stored`."""
    if not isinstance(x, Array):
        return values
    return new(x._stored.with_data(values), np.float64(fill), x.shape)


def _sum(terms: Iterable[Array], dtype: DType) -> Array:
    return reduce(operator.add, terms, constant(dtype.type(0)))


class _Sums(NamedTuple):
    """One contraction. Its results have size 1 along the axes where they do not vary."""

    function: str
    inputs: Sequence[Labels]
    output: Labels
    sizes: dict[int, int]

    @property
    def length(self) -> int:
        """The number of terms in each sum."""
        return math.prod(n for label, n in self.sizes.items() if label not in self.output)

    def shortened(self, operands: Sequence[Any]) -> "_Sums":
        """Shorten the summed axes, so that counts of terms fit in int64.

        Only products of fills are dropped, and never all of them, so no count becomes zero.
        """
        limit = 1 + sum(_values(x).size for x in operands)
        sizes = {k: n if k in self.output else min(n, limit) for k, n in self.sizes.items()}
        return self._replace(sizes=sizes)

    def of_whole_numbers(self, operands: Sequence[Any], dtype: DType) -> Array:
        """Expand the product of the sums S + c. Floats need not be whole if every c is zero."""
        choices = [list(_summands(x, dtype)) for x in operands]
        terms = [self._term(chosen, dtype) for chosen in product(*choices)]
        return terms[0] if len(terms) == 1 else _sum(terms, dtype)

    def _term(self, chosen: Sequence[Any], dtype: DType) -> Array:
        """Contract one summand, S or c, of each operand. Axes of size 1 are left out of it."""
        arrays, inputs, scalars = [], [], []
        for x, labels in zip(chosen, self.inputs, strict=True):
            own = {axis: labels[axis] for axis, size in enumerate(x.shape) if size > 1}
            shape, is_dense = tuple(x.shape[axis] for axis in own), hasattr(x, "flat")
            if own:
                arrays.append(x.reshape(shape) if is_dense else reshape(self.function, x, shape))
                inputs.append(tuple(own.values()))
            else:
                scalars.append((x if is_dense else x.data).flat[0])
        varying, zero = {label for labels in inputs for label in labels}, dtype.type(0)
        # Summing over an axis along which nothing varies multiplies by its size.
        copies = math.prod(n for k, n in self.sizes.items() if k not in {*varying, *self.output})
        if kind(dtype) in "fc":
            count: Any = np.float64(copies)
        else:
            count = np.array(kind(dtype) == "b" or copies % 2**64).astype(dtype)[()]
        scale = reduce(operator.mul, scalars, count)
        if not arrays:
            return constant((scale + zero).astype(dtype))
        contraction = Contraction(inputs, tuple(k for k in self.output if k in varying))
        is_sparse = not all(isinstance(x, np.ndarray) for x in arrays)
        found = zero_filled.contract(self.function, arrays, contraction, is_sparse)
        term = from_dense(found, zero) if isinstance(found, np.ndarray) else new(found, zero)
        if missing := [n for n, label in enumerate(self.output) if label not in varying]:
            term = expand_dims(term, missing)
        return term if scale == 1 else _mapped(lambda v: (v * scale + zero).astype(dtype), term)

    def of_complex_numbers(self, operands: Sequence[Any]) -> Array:
        """Multiply out the real and imaginary parts."""
        parts = [[_mapped(lambda z, k=k: parts_of(z)[k], x) for k in (0, 1)] for x in operands]  # type: ignore[misc]
        totals = [constant(np.float64(0))] * 2
        for chosen in product((0, 1), repeat=len(parts)):
            term = self.of_reals([pair[k] for pair, k in zip(parts, chosen, strict=True)])
            is_negative, part = divmod(sum(chosen) % 4, 2)  # The power of i.
            totals[part] = totals[part] - term if is_negative else totals[part] + term
        return apply(self.function, _as_complex, *totals)

    def of_reals(self, operands: Sequence[Any]) -> Array:
        """A sum is NaN if a term is, or if its infinite terms differ in sign."""
        if all(map(_has_finite_elements, operands)):
            return self.of_finite_reals(operands)
        finite = [
            _mapped(lambda v: np.where(np.isfinite(v), v, v.dtype.type(0)), x) for x in operands
        ]
        total, counts = self.of_finite_reals(finite), self.shortened(operands)
        # Count the terms that are not finite, and the infinite ones, and sum the latter's signs.
        special = counts.of_special_terms(operands, lambda v: np.ones(v.shape, np.int8))
        infinite = counts.of_special_terms(operands, lambda v: ((v > 0) | (v < 0)).astype(np.int8))
        signs = counts.of_special_terms(operands, lambda v: (v > 0).astype(np.int8) - (v < 0))

        def formula(special: Any, infinite: Any, signs: Any) -> Any:
            is_nan = (special != infinite) | (abs(signs) != infinite)
            return np.where(is_nan, np.nan, np.where(infinite == 0, 0, signs * np.inf))

        return total + apply(self.function, formula, special, infinite, signs)

    def of_special_terms(self, operands: Sequence[Any], code: Callable[[Dense], Dense]) -> Array:
        """Sum the product of the factors' codes, over the terms with NaN or infinity in them."""

        def with_first(k: int) -> Iterator[Any]:
            """Yield the codes for the terms whose first such factor is the k-th."""
            yield from (_mapped(lambda v: code(v) * np.isfinite(v), x) for x in operands[:k])
            yield special[k]
            yield from (_mapped(code, x) for x in operands[k + 1 :])

        special = [_mapped(lambda v: code(v) * ~np.isfinite(v), x) for x in operands]
        special = [x if isinstance(x, Array) else from_dense(x, np.int8(0)) for x in special]
        firsts = [k for k, x in enumerate(special) if x._fill or x._stored.data.any()]
        return _sum((self.of_whole_numbers(list(with_first(k)), _INT64) for k in firsts), _INT64)

    def of_finite_reals(self, operands: Sequence[Any]) -> Array:
        """Sum separately the products of two entries, of an entry and a fill, and of two fills."""
        if not any(map(_has_fill, operands)):
            return self.of_whole_numbers(operands, _DOUBLE)
        if len(operands) == 1:
            return self._replace(inputs=[*self.inputs, ()]).of_finite_reals(
                [*operands, np.ones(())]
            )
        if len(operands) > 2:
            return self._pair_by_pair(operands)
        a, b = (_mapped(lambda values: values.astype(_DOUBLE, copy=False), x) for x in operands)
        terms = [self.of_whole_numbers([_with_entries(x, _values(x)) for x in (a, b)], _DOUBLE)]
        for x, y, step in (a, b, 1), (b, a, -1):
            for digits, exponent in self._slices(y, self.inputs[::step][1]) if _has_fill(x) else ():
                whole = self.of_whole_numbers([_unstored(x), digits][::step], _DOUBLE)
                terms.append(_scaled(whole, exponent, x._fill))
        if _has_fill(a) and _has_fill(b):
            whole = self.of_whole_numbers([_unstored(a), _unstored(b)], _DOUBLE)
            terms.append(_scaled(whole, 0, a._fill, b._fill))
        return _sum(terms, _DOUBLE)

    def _slices(self, x: Any, labels: Labels) -> Iterator[tuple[Any, int]]:
        """Cut the entries into whole numbers times powers of two, so small that sums are exact.

        This is the error-free splitting of Ozaki, Ogita, Oishi and Rump.
        """
        rest, shape = _values(x), x._stored.shape if isinstance(x, Array) else x.shape
        own = {
            k for k, size in zip(labels, shape, strict=True) if size > 1 and k not in self.output
        }
        copies = self.length // math.prod(self.sizes[label] for label in own)
        # A sum of n slices needs log2(n) spare bits. If under 8 would be left, nearly all terms are
        # fills, and little cancels.
        bits = max(_MANTISSA_BITS - min(self.length, rest.size * copies).bit_length(), 8)
        while largest := np.abs(rest).max(initial=0):
            exponent = math.frexp(largest)[1] - bits
            digits = np.asarray(np.trunc(np.ldexp(rest, -exponent)))
            yield _with_entries(x, digits), exponent
            rest = rest - np.ldexp(digits, exponent)

    def _pair_by_pair(self, operands: Sequence[Any]) -> Array:
        """Contract first the two operands that leave the smallest result."""

        def step(pair: tuple[int, int]) -> tuple[int, tuple[int, int], Labels]:
            others = [labels for k, labels in enumerate(self.inputs) if k not in pair]
            own = dict.fromkeys(self.inputs[pair[0]] + self.inputs[pair[1]])
            kept = tuple(k for k in own if k in self.output or any(k in x for x in others))
            return math.prod(self.sizes[label] for label in kept), pair, kept

        _, pair, kept = min(map(step, combinations(range(len(operands)), 2)))
        inputs, rest = (
            [self.inputs[k] for k in pair],
            [k for k in range(len(operands)) if k not in pair],
        )
        sizes = {label: self.sizes[label] for labels in inputs for label in labels}
        first = _Sums(self.function, inputs, kept, sizes).of_finite_reals(
            [operands[k] for k in pair]
        )
        first = first if first.ndim else broadcast_to(first, (1,) * len(kept))
        inputs = [kept, *(self.inputs[k] for k in rest)]
        sizes = {label: self.sizes[label] for labels in inputs for label in labels}
        sums = _Sums(self.function, inputs, self.output, sizes)
        # The first pair's result may have overflowed.
        return sums.of_reals([first, *(operands[k] for k in rest)])


def _summands(x: Any, dtype: DType) -> Iterator[Any]:
    """Write an Array as S + c, and yield those of the two that are not zero. Yield a dense `x`."""
    if not isinstance(x, Array):
        yield x.astype(dtype, copy=False)
        return
    entries, fill = x._compact, np.array(x._fill).astype(dtype)
    data = entries.data.astype(dtype, copy=False)
    entries = drop_zeros(entries.with_data(data - fill if fill != 0 else data))
    if len(entries.data):
        yield entries
    if fill != 0:
        yield fill


def _as_complex(real: Any, imag: Any) -> Dense:
    return np.stack(np.broadcast_arrays(real, imag), -1).view(complex)[..., 0]


def _unstored(x: Array) -> Array:
    """Return 1 where `x` stores nothing, and elsewhere 0."""
    return _with_entries(x, np.zeros(len(x._stored.data)), 1.0)


def _scaled(x: Array, exponent: int, *factors: Any) -> Array:
    """Multiply by the factors and 2**exponent, in such a way that only the result can overflow."""
    mantissas, exponents = zip(*map(math.frexp, factors), strict=True)
    mantissa, exponent = math.prod(mantissas), exponent + sum(exponents)
    return _mapped(lambda values: np.ldexp(values * mantissa, exponent) + 0.0, x)

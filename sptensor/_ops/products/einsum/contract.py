"""Any contraction of sparse and dense operands: in the steps that `order` chooses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sptensor._backend.cpu.arrays import as_contiguous, round_to
from sptensor._backend.cpu.dense import to_dense
from sptensor._backend.cpu.products import LARGE_BROADCAST
from sptensor._core.dtypes import accumulator
from sptensor._core.storage import require_cpu, to_coordinates
from sptensor._ops.products.einsum import path
from sptensor._ops.products.einsum.dense_factors import absorb, contract_among_themselves
from sptensor._ops.products.einsum.labels import Contraction, Labels, sizes_of
from sptensor._ops.products.einsum.terms import (
    Factor,
    Sizes,
    Term,
    as_factor,
    as_term,
    can_look_up,
    dense_einsum,
    join,
    labels_of,
    look_up,
)
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import transpose
from sptensor._structure.promote import cast_storage, result_dtype
from sptensor._typing import Array, DType, Operand


def stays_sparse(operands: Sequence[Operand], contraction: Contraction) -> bool:
    """Whether einsum's result is sparse: all operands are, or one keeps two sparse axes."""
    kept = [
        len(set(labels[: len(x.sparse_shape)]) & set(contraction.output))
        for x, labels in zip(operands, contraction.inputs, strict=True)
        if not isinstance(x, np.ndarray)
    ]
    return len(kept) == len(operands) or max(kept, default=0) >= 2


def contract(
    function: str, operands: Sequence[Operand], contraction: Contraction, sparse: bool
) -> Operand:
    for operand in operands:
        require_cpu(function, operand)
    inputs, output = contraction
    sizes = sizes_of(function, inputs, [x.shape for x in operands])
    dtype = result_dtype(*operands)
    terms, factors = _labelled(function, operands, contraction, sizes, accumulator(dtype))
    with np.errstate(all="ignore"):
        if not terms:
            if len(factors) > 2:
                factors = contract_among_themselves(factors, {*output}, set(), 2, sizes)
            clean = [Factor(as_contiguous(array), labels) for array, labels in factors]
            return round_to(dense_einsum(clean, output).array, dtype)
        if len(terms) > 1:
            terms = [term.without_tail(sizes) for term in terms]
        term = _Evaluation(function, output, sizes, sparse, bool(factors)).run(terms, factors)
        if sparse and factors:
            # Which axes are dense must not depend on the order of the steps.
            given_sparse = labels_of(terms)
            dense_only = tuple(label for label in term.coords if label not in given_sparse)
            term = term.with_tail(function, dense_only, sizes)

    storage, axes = term.storage(sizes), tuple(map(term.labels.index, output))
    if not sparse:
        is_dense = not term.coords and len(term.data) == 1
        dense = term.data[0, ...] if is_dense else to_dense(storage, function=function)
        return round_to(dense, dtype).transpose(axes)
    result = coalesce(transpose(storage, axes))
    data = round_to(result.data, dtype)
    given = (x if isinstance(x, np.ndarray) else x.data for x in operands)
    return result.with_data(
        data.copy() if any(np.may_share_memory(data, x) for x in given) else data
    )


def _labelled(
    function: str, operands: Sequence[Operand], contraction: Contraction, sizes: Sizes, dtype: DType
) -> tuple[list[Term], list[Factor]]:
    terms, factors = [], []
    for x, labels in zip(operands, contraction.inputs, strict=True):
        if isinstance(x, np.ndarray):
            array, labels = as_factor(_without_repeats(x), labels, sizes)
            factors.append(Factor(array.astype(dtype, copy=False), labels))
        else:
            terms.append(as_term(to_coordinates(cast_storage(x, dtype)), labels, sizes))
    # Along a label that only broadcast axes had, the result repeats, or equal values are summed.
    lost = set(sizes).difference(*(x.labels for x in terms), *(x.labels for x in factors))
    for label in sorted(lost):
        if label in contraction.output:
            factors.append(Factor(np.broadcast_to(np.ones((), dtype), sizes[label]), (label,)))
        else:
            factors.append(Factor(np.array(sizes[label]).astype(dtype), ()))
    return terms, factors


def _without_repeats(array: Array) -> Array:
    """Shorten to 1 each axis along which a large array is broadcast."""
    if array.size <= LARGE_BROADCAST:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


class _Evaluation(NamedTuple):
    function: str
    output: Labels
    sizes: Sizes
    sparse: bool
    keeps_zeros: bool

    def run(self, terms: list[Term], factors: list[Factor]) -> Term:
        while len(terms) > 1:
            terms, step = path.next_step(terms, factors, self.output, self.sizes)
            if isinstance(step, path.Split):
                return self.in_parts(terms, factors, step)
            terms, factors = self.take(terms, factors, step)
        return self.absorb(terms[0], factors, self.output, densify=not self.sparse)

    def take(
        self, terms: list[Term], factors: list[Factor], step: path.Step
    ) -> tuple[list[Term], list[Factor]]:
        chosen, others = path.divided(terms, step.terms)
        group, factors = path.divided(factors, step.factors)
        needed = labels_of([*others, *factors], self.output)
        if group:
            return [self.absorb(chosen[0], group, needed), *others], factors
        keeps_zeros = self.keeps_zeros or bool(others)
        for a, b in (chosen, chosen[::-1]):
            if keeps_zeros and can_look_up(a, b):
                matched, rows, sizes = look_up(a, b, self.sizes)
                return [absorb(self.function, matched, [rows], needed, sizes), *others], factors
        a, b = chosen
        return [join(self.function, a, b, needed, self.sizes, keeps_zeros), *others], factors

    def in_parts(self, terms: list[Term], factors: list[Factor], split: path.Split) -> Term:
        """Add up the results for the parts of one term."""
        results = []
        for step, mask in split.parts:
            parts = [x.where(mask) if k == split.term else x for k, x in enumerate(terms)]
            result = self._replace(sparse=True).run(*self.take(parts, factors, step))
            results.append(result.without_tail(self.sizes))
        coords = {k: np.concatenate([x.coords[k] for x in results]) for k in self.output}
        return Term(coords, np.concatenate([x.data for x in results]), ())

    def absorb(
        self, term: Term, factors: list[Factor], needed: Labels, densify: bool = False
    ) -> Term:
        """Absorb the factors at once, or some before the others where that is cheaper."""
        if path.is_worth_steps(term, factors, self.sizes):
            wanted, count = {*term.labels, *needed}, len(term.data)
            factors = contract_among_themselves(factors, wanted, {*term.coords}, count, self.sizes)
            if first := path.first_factors(term, factors, needed, self.sizes):
                group, factors = path.divided(factors, first)
                term = self.absorb(term, group, labels_of(factors, needed))
                return self.absorb(term, factors, needed, densify)
        return absorb(self.function, term, factors, needed, self.sizes, densify)

"""Evaluating a contraction of sparse and dense operands, in the steps that `path` chooses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sptensor._arguments.values import unbroadcast
from sptensor._backend.cpu.arrays import as_contiguous, overlaps, round_to
from sptensor._backend.cpu.dense import to_dense
from sptensor._core.dtypes import accumulator
from sptensor._core.storage import require_cpu, to_coordinates
from sptensor._ops.products.einsum import path
from sptensor._ops.products.einsum.dense_factors import contract_factors, precontract_factors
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
from sptensor._tuning.products import LARGE_BROADCAST, MIN_REUSES_TO_PRECONTRACT
from sptensor._typing import DType, Operand


def contract(
    function: str, operands: Sequence[Operand], contraction: Contraction, sparse: bool
) -> Operand:
    for operand in operands:
        require_cpu(function, operand)
    inputs, output = contraction
    sizes = sizes_of(function, inputs, [x.shape for x in operands])
    dtype = result_dtype(*operands)
    terms, factors = _label_operands(function, operands, contraction, sizes, accumulator(dtype))
    with np.errstate(all="ignore"):
        if not terms:
            if len(factors) > 2:
                # With this count of entries, every pair of factors qualifies.
                count = MIN_REUSES_TO_PRECONTRACT
                factors = precontract_factors(factors, {*output}, set(), count, sizes)
            contiguous = [Factor(as_contiguous(array), labels) for array, labels in factors]
            return round_to(dense_einsum(contiguous, output).array, dtype)
        if len(terms) > 1:
            terms = [term.without_tail(sizes) for term in terms]
        term = _Evaluation(function, output, sizes, sparse, bool(factors)).run(terms, factors)
        is_summed = len(terms) == 1 and not terms[0].coords.keys() <= {*output}
        if is_summed and term.coords and not term.tail and term.data.dtype.char in "fF":
            # The sum is left to merging duplicates, which would stall in single precision.
            term = term._replace(data=term.data.astype(np.promote_types(term.data.dtype, "f8")))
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
    return result.with_data(data.copy() if overlaps(data, given) else data)


def _label_operands(
    function: str, operands: Sequence[Operand], contraction: Contraction, sizes: Sizes, dtype: DType
) -> tuple[list[Term], list[Factor]]:
    """Return the sparse operands as terms, and the dense operands as factors."""
    terms, factors = [], []
    for x, labels in zip(operands, contraction.inputs, strict=True):
        if isinstance(x, np.ndarray):
            array, labels = as_factor(
                unbroadcast(x) if x.size > LARGE_BROADCAST else x, labels, sizes
            )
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


class _Evaluation(NamedTuple):
    """What stays the same through the steps of one contraction."""

    function: str
    output: Labels
    sizes: Sizes
    sparse: bool
    keeps_zeros: bool

    def run(self, terms: list[Term], factors: list[Factor]) -> Term:
        while len(terms) > 1:
            terms, step = path.next_step(terms, factors, self.output, self.sizes)
            if isinstance(step, path.Split):
                return self.run_split(terms, factors, step)
            terms, factors = self.run_step(terms, factors, step)
        return self.apply_factors(terms[0], factors, self.output, densify=not self.sparse)

    def run_step(
        self, terms: list[Term], factors: list[Factor], step: path.Step
    ) -> tuple[list[Term], list[Factor]]:
        chosen, others = path.partition(terms, step.terms)
        group, factors = path.partition(factors, step.factors)
        needed = labels_of([*others, *factors], self.output)
        if group:
            return [self.apply_factors(chosen[0], group, needed), *others], factors
        keeps_zeros = self.keeps_zeros or bool(others)
        for a, b in (chosen, chosen[::-1]):
            if keeps_zeros and can_look_up(a, b):
                matched, rows, sizes = look_up(a, b, self.sizes)
                product = contract_factors(self.function, matched, [rows], needed, sizes)
                return [product, *others], factors
        a, b = chosen
        return [join(self.function, a, b, needed, self.sizes, keeps_zeros), *others], factors

    def run_split(self, terms: list[Term], factors: list[Factor], split: path.Split) -> Term:
        """Add up the results for the parts of one term."""
        results = []
        for step, mask in split.parts:
            parts = [x.where(mask) if k == split.term else x for k, x in enumerate(terms)]
            result = self._replace(sparse=True).run(*self.run_step(parts, factors, step))
            results.append(result.without_tail(self.sizes))
        coords = {k: np.concatenate([x.coords[k] for x in results]) for k in self.output}
        return Term(coords, np.concatenate([x.data for x in results]), ())

    def apply_factors(
        self, term: Term, factors: list[Factor], needed: Labels, densify: bool = False
    ) -> Term:
        """Contract the term with all the factors at once, or in stages where that is cheaper."""
        if path.is_worth_staging(term, factors, self.sizes):
            wanted, count = {*term.labels, *needed}, len(term.data)
            factors = precontract_factors(factors, wanted, {*term.coords}, count, self.sizes)
            if first := path.first_factors(term, factors, needed, self.sizes):
                group, factors = path.partition(factors, first)
                term = self.apply_factors(term, group, labels_of(factors, needed))
                return self.apply_factors(term, factors, needed, densify)
        return contract_factors(self.function, term, factors, needed, self.sizes, densify)

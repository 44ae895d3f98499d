"""The contraction path: the order of the steps, chosen greedily from the stored entries.

Costs count multiplications within dense rows. They follow from the operands alone, so the order of
addition is the same on any number of threads.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np

from sptensor._backend.cpu.groups import group_coordinates
from sptensor._ops.products.einsum.labels import Labels
from sptensor._ops.products.einsum.terms import (
    Factor,
    Sizes,
    Term,
    can_look_up,
    labels_of,
    shared_keys,
    size_of,
)
from sptensor._tuning.products import (
    ELEMENT_COST,
    MIN_GAIN_FROM_SPLIT,
    MIN_GAIN_FROM_STAGES,
    MIN_SORTS_TO_COUNT_EXACTLY,
    PRODUCT_COST,
    SORT_COST,
    STEP_COST,
)
from sptensor._typing import Array

T = TypeVar("T")


class Step(NamedTuple):
    """The positions of two terms to join, or of one term and the factors to contract it with."""

    terms: tuple[int, ...]
    factors: tuple[int, ...] = ()


class Split(NamedTuple):
    """A term to divide into parts. Each part has its own next step, and a mask of its entries."""

    term: int
    parts: list[tuple[Step, Array]]


def partition(items: Sequence[T], positions: Collection[int]) -> tuple[list[T], list[T]]:
    """Return the items at these positions, and the others."""
    return [items[k] for k in positions], [x for k, x in enumerate(items) if k not in positions]


def next_step(
    terms: list[Term], factors: list[Factor], output: Labels, sizes: Sizes
) -> tuple[list[Term], Step | Split]:
    """Return the two or more terms, perhaps with duplicates merged, and the next step."""
    steps = list(_candidate_steps(terms, factors, linked=True))
    steps = steps or list(_candidate_steps(terms, factors, linked=False))
    if len(steps) == 1:
        return terms, steps[0]

    def cheapest() -> tuple[float, Step]:
        return min((_step_cost(terms, factors, step, output, sizes), step) for step in steps)

    cost, step = cheapest()
    if cost <= MIN_SORTS_TO_COUNT_EXACTLY * SORT_COST * sum(term.data.size for term in terms):
        return terms, step
    terms = [term.merged(sizes) for term in terms]
    cost, step = cheapest()
    if any({*output} & {*labels_of(terms)} <= {*term.labels} for term in terms):
        # The result is no larger than one term, so every step is costly only because of a cycle.
        for position in range(len(terms)):
            if found := _split(terms, position, sizes, cost):
                return terms, found
    return terms, step


def _candidate_steps(terms: list[Term], factors: list[Factor], linked: bool) -> Iterator[Step]:
    for i, j in combinations(range(len(terms)), 2):
        if not linked or {*terms[i].labels} & {*terms[j].labels}:
            yield Step((i, j))
    for i, term in enumerate(terms):
        for factor in factors:
            if {*term.labels} & {*factor.labels}:
                # Factors that bring no further label come along at little cost.
                within = {*term.labels, *factor.labels}
                yield Step((i,), tuple(k for k, x in enumerate(factors) if {*x.labels} <= within))


def _step_cost(
    terms: list[Term], factors: list[Factor], step: Step, output: Labels, sizes: Sizes
) -> float:
    chosen, other_terms = partition(terms, step.terms)
    group, other_factors = partition(factors, step.factors)
    needed = {*labels_of([*other_terms, *other_factors], output)}
    if len(chosen) == 1:
        return _factor_step_cost(chosen[0], labels_of(group), needed, sizes)
    for a, b in (chosen, chosen[::-1]):
        if can_look_up(a, b):
            return _factor_step_cost(a, b.tail, needed, sizes)
    a, b = chosen
    products: float = a.data.size * b.data.size
    if PRODUCT_COST * products > STEP_COST:
        *keys, count = shared_keys(a, b, sizes)
        # A join sums over a term's own labels that are not needed before it multiplies.
        first, second = (
            np.minimum(
                np.bincount(key, minlength=count),
                float(min(size_of(needed & {*x.coords} - {*y.coords}, sizes), len(key))),
            )
            for key, x, y in zip(keys, (a, b), (b, a), strict=True)
        )
        products = float((first * second).sum()) * size_of({*a.tail, *b.tail}, sizes)
    return PRODUCT_COST * products + SORT_COST * (a.data.size + b.data.size)


def _factor_step_cost(term: Term, labels: Labels, needed: set[int], sizes: Sizes) -> int:
    count, dense = len(term.data), {*labels, *term.tail} - {*term.coords}
    left = min(count, size_of(needed & {*term.coords}, sizes))
    written = left * size_of(dense & needed, sizes)
    return count * (SORT_COST + size_of(dense, sizes)) + PRODUCT_COST * written


def _split(terms: list[Term], position: int, sizes: Sizes, limit: float) -> Split | None:
    """Join each entry of a term with the neighbour where it has fewest matches, if far cheaper.

    This is the heavy-light split of worst-case optimal joins. For a triangle of m entries it takes
    O(m**1.5) products, where any one pairwise join may take m**2.
    """
    term = terms[position]
    neighbours = [k for k, x in enumerate(terms) if k != position and {*x.coords} & {*term.coords}]
    if len(neighbours) < 2 or not all(x.data.size for x in terms):
        return None
    matches = []
    for k in neighbours:
        own_keys, other_keys, count = shared_keys(term, terms[k], sizes)
        counts = np.bincount(other_keys, minlength=count)[own_keys]
        matches.append(counts * float(terms[k].data[0].size))
    products = float(np.min(matches, axis=0).sum()) * term.data[0].size
    if MIN_GAIN_FROM_SPLIT * SORT_COST * (products + sum(x.data.size for x in terms)) > limit:
        return None
    choices = np.argmin(matches, axis=0)
    return Split(
        position, [(Step((position, neighbours[k])), choices == k) for k in np.unique(choices)]
    )


def is_worth_staging(term: Term, factors: list[Factor], sizes: Sizes) -> bool:
    """Whether contracting all the factors at once is costly, and one alone is much cheaper."""
    if len(factors) < 2:
        return False
    cost = _single_stage_cost(term, factors, sizes)
    if cost <= MIN_GAIN_FROM_STAGES * STEP_COST:
        return False
    return any(
        MIN_GAIN_FROM_STAGES * _single_stage_cost(term, [factor], sizes) < cost
        for factor in factors
    )


def _single_stage_cost(term: Term, factors: list[Factor], sizes: Sizes) -> int:
    return len(term.data) * size_of({*labels_of(factors, term.tail)} - {*term.coords}, sizes)


def first_factors(term: Term, factors: list[Factor], needed: Labels, sizes: Sizes) -> list[int]:
    """Return the positions of the factors to contract first, or none if that gains too little.

    Summing over a sparse label leaves fewer entries for the remaining factors to widen.
    """
    count, sparse = len(term.data), {*term.coords}

    def width(labels: Collection[int]) -> int:
        return size_of({*labels} - sparse, sizes)

    if len(factors) < 2:
        return []
    single_stage = _single_stage_cost(term, factors, sizes)
    positions = range(len(factors))
    by_length = sorted(positions, key=lambda k: -size_of(sparse & {*factors[k].labels}, sizes))
    groups = [[k] for k in positions] + [by_length[:stop] for stop in range(2, len(factors))]

    def two_stage_cost(group: list[int], entries: Callable[[Labels], int]) -> int:
        first, second = partition(factors, group)
        combined, wanted = labels_of(first, term.tail), labels_of(second, needed)
        tail = tuple(label for label in combined if label in wanted)
        later = SORT_COST + ELEMENT_COST * width(tail) + width(labels_of(second, tail))
        if (
            later * count <= STEP_COST
            or width(combined) * count * MIN_GAIN_FROM_STAGES > single_stage
        ):
            entries = upper_bound  # Counting could not change the choice.
        left = entries(tuple(label for label in term.coords if label in wanted))
        return count * (SORT_COST + width(combined)) + left * later + STEP_COST

    def upper_bound(labels: Labels) -> int:
        return min(count, size_of(labels, sizes))

    @cache
    def exact_count(labels: Labels) -> int:
        if not labels:
            return 1
        return (
            len(group_coordinates([term.coords[k] for k in labels], [sizes[k] for k in labels])[1])
            - 1
        )

    cost, group = min((two_stage_cost(group, upper_bound), group) for group in groups)
    if min(cost, single_stage) > MIN_SORTS_TO_COUNT_EXACTLY * SORT_COST * count:
        cost, group = min((two_stage_cost(group, exact_count), group) for group in groups)
    return group if MIN_GAIN_FROM_STAGES * cost < single_stage else []

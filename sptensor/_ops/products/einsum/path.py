"""The order of a contraction's steps, chosen greedily from the stored entries.

Costs count multiplications within dense rows. They follow from the operands alone, so the order of
addition is the same on any number of threads.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np

from sptensor._backend.cpu.groups import runs_of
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
from sptensor._typing import Array

T = TypeVar("T")

# To write a dense element, to multiply two sparse entries, to sort one, and to take any step.
_ELEMENT, _PRODUCT, _SORT, _STEP = 4, 30, 60, 1 << 19
# A step that costs more than sorting the entries so many times deserves a closer look.
_SORTS_TO_LOOK = 16


class Step(NamedTuple):
    """Two terms to join, or one term and the factors for it to absorb, by their places."""

    terms: tuple[int, ...]
    factors: tuple[int, ...] = ()


class Split(NamedTuple):
    """A term to divide. The entries that a mask marks go on with the step beside it."""

    term: int
    parts: list[tuple[Step, Array]]


def divided(items: Sequence[T], places: Collection[int]) -> tuple[list[T], list[T]]:
    return [items[k] for k in places], [x for k, x in enumerate(items) if k not in places]


def next_step(
    terms: list[Term], factors: list[Factor], output: Labels, sizes: Sizes
) -> tuple[list[Term], Step | Split]:
    """Return the two or more terms, perhaps with duplicates merged, and what to do with them."""
    steps = list(_steps(terms, factors, linked=True)) or list(_steps(terms, factors, linked=False))
    if len(steps) == 1:
        return terms, steps[0]

    def cheapest() -> tuple[float, Step]:
        return min((_cost(terms, factors, step, output, sizes), step) for step in steps)

    cost, step = cheapest()
    if cost <= _SORTS_TO_LOOK * _SORT * sum(term.data.size for term in terms):
        return terms, step
    terms = [term.merged(sizes) for term in terms]
    cost, step = cheapest()
    if any({*output} & {*labels_of(terms)} <= {*term.labels} for term in terms):
        # The result is no larger than one term, so it is a cycle that makes every step costly.
        for place in range(len(terms)):
            if found := _split(terms, place, sizes, cost):
                return terms, found
    return terms, step


def _steps(terms: list[Term], factors: list[Factor], linked: bool) -> Iterator[Step]:
    for i, j in combinations(range(len(terms)), 2):
        if not linked or {*terms[i].labels} & {*terms[j].labels}:
            yield Step((i, j))
    for i, term in enumerate(terms):
        for factor in factors:
            if {*term.labels} & {*factor.labels}:
                # Factors that bring no further label come along at little cost.
                within = {*term.labels, *factor.labels}
                yield Step((i,), tuple(k for k, x in enumerate(factors) if {*x.labels} <= within))


def _cost(
    terms: list[Term], factors: list[Factor], step: Step, output: Labels, sizes: Sizes
) -> float:
    chosen, other_terms = divided(terms, step.terms)
    group, other_factors = divided(factors, step.factors)
    needed = {*labels_of([*other_terms, *other_factors], output)}
    if len(chosen) == 1:
        return _absorbing(chosen[0], labels_of(group), needed, sizes)
    for a, b in (chosen, chosen[::-1]):
        if can_look_up(a, b):
            return _absorbing(a, b.tail, needed, sizes)
    a, b = chosen
    products: float = a.data.size * b.data.size
    if _PRODUCT * products > _STEP:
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
    return _PRODUCT * products + _SORT * (a.data.size + b.data.size)


def _absorbing(term: Term, labels: Labels, needed: set[int], sizes: Sizes) -> int:
    count, dense = len(term.data), {*labels, *term.tail} - {*term.coords}
    left = min(count, size_of(needed & {*term.coords}, sizes))
    return count * (_SORT + size_of(dense, sizes)) + _PRODUCT * left * size_of(
        dense & needed, sizes
    )


def _split(terms: list[Term], place: int, sizes: Sizes, limit: float) -> Split | None:
    """Send each entry of a term to the neighbour in which it meets fewest, if that is far cheaper.

    For a triangle of m entries that takes O(m**1.5) products, where any one join may take m**2.
    """
    term = terms[place]
    neighbours = [k for k, x in enumerate(terms) if k != place and {*x.coords} & {*term.coords}]
    if len(neighbours) < 2 or not all(x.data.size for x in terms):
        return None
    meetings = []
    for k in neighbours:
        mine, theirs, count = shared_keys(term, terms[k], sizes)
        meetings.append(np.bincount(theirs, minlength=count)[mine] * float(terms[k].data[0].size))
    products = float(np.min(meetings, axis=0).sum()) * term.data[0].size
    if 4 * _SORT * (products + sum(x.data.size for x in terms)) > limit:
        return None
    choices = np.argmin(meetings, axis=0)
    return Split(place, [(Step((place, neighbours[k])), choices == k) for k in np.unique(choices)])


def is_worth_steps(term: Term, factors: list[Factor], sizes: Sizes) -> bool:
    """Whether some factor alone costs under half of what all do at once, which is much."""
    if len(factors) < 2 or (cost := _at_once(term, factors, sizes)) <= 2 * _STEP:
        return False
    return any(2 * _at_once(term, [factor], sizes) < cost for factor in factors)


def _at_once(term: Term, factors: list[Factor], sizes: Sizes) -> int:
    return len(term.data) * size_of({*labels_of(factors, term.tail)} - {*term.coords}, sizes)


def first_factors(term: Term, factors: list[Factor], needed: Labels, sizes: Sizes) -> list[int]:
    """Return the places of the factors to absorb before the others, if that halves the cost.

    Summing over a sparse label leaves fewer entries for the remaining factors to widen.
    """
    count, sparse = len(term.data), {*term.coords}

    def width(labels: Collection[int]) -> int:
        return size_of({*labels} - sparse, sizes)

    if len(factors) < 2:
        return []
    at_once = _at_once(term, factors, sizes)
    places = range(len(factors))
    by_length = sorted(places, key=lambda k: -size_of(sparse & {*factors[k].labels}, sizes))
    groups = [[k] for k in places] + [by_length[:stop] for stop in range(2, len(factors))]

    def in_two(group: list[int], entries: Callable[[Labels], int]) -> int:
        first, second = divided(factors, group)
        brought, wanted = labels_of(first, term.tail), labels_of(second, needed)
        tail = tuple(label for label in brought if label in wanted)
        later = _SORT + _ELEMENT * width(tail) + width(labels_of(second, tail))
        if later * count <= _STEP or width(brought) * count * 2 > at_once:
            entries = at_most  # Counting could not change the choice.
        left = entries(tuple(label for label in term.coords if label in wanted))
        return count * (_SORT + width(brought)) + left * later + _STEP

    def at_most(labels: Labels) -> int:
        return min(count, size_of(labels, sizes))

    @cache
    def exactly(labels: Labels) -> int:
        if not labels:
            return 1
        return len(runs_of([term.coords[k] for k in labels], [sizes[k] for k in labels])[1]) - 1

    cost, group = min((in_two(group, at_most), group) for group in groups)
    if min(cost, at_once) > _SORTS_TO_LOOK * _SORT * count:
        cost, group = min((in_two(group, exactly), group) for group in groups)
    return group if 2 * cost < at_once else []

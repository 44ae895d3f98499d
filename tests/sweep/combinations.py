"""Choosing where to run a row: a covering array, built greedily.

Crossing every axis would take hours. The axes that select a kernel are crossed: each option with
the dtype and the degenerate case, and with the dtype and the thread count. Every other pair of
values meets at least once.
"""

import itertools
import random

import numpy as np
from sweep.inputs import CASES, Sample

# An option with more values than this meets each dtype and each case, but not each pair of them.
MOST_VALUES_CROSSED = 6
# How often to draw the other axes again, if the row has no use for what was chosen.
ATTEMPTS = 40
BUILTINS = {np.dtype(kind): kind for kind in (bool, int, float, complex)}
LAYOUT, DTYPE, CASE, THREADS, FIRST_OPTION = range(5)


def spellings(dtype):
    codes = [dtype.str[1:]] if dtype.isbuiltin == 1 else []
    builtins = [BUILTINS[dtype]] if dtype in BUILTINS else []
    return [dtype, dtype.type, dtype.name, *codes, *builtins]


def _groups(sizes, effort):
    """The sets of axes that are crossed."""
    options = [k for k in range(FIRST_OPTION, len(sizes)) if sizes[k] <= MOST_VALUES_CROSSED]
    if effort == "full":
        return [tuple(range(len(sizes)))]
    if effort == "least":
        return [(axis,) for axis in range(len(sizes))]
    triples = [(DTYPE, axis, k) for axis in (CASE, THREADS) for k in options]
    return [*triples, *itertools.combinations(range(len(sizes)), 2)]


def _cover(sizes, groups, is_allowed, rng):
    """Yield allowed points, until each group of axes has taken all the values that it can."""
    left = {g: set(itertools.product(*(range(sizes[axis]) for axis in g))) for g in groups}
    getters = {g: (lambda point, g=g: tuple(map(point.__getitem__, g))) for g in groups}

    def best(point, axis):
        known = [g for g in groups if axis in g and all(point[k] >= 0 or k == axis for k in g)]
        known = [(getters[g], left[g]) for g in known if left[g]]
        start, gains = rng.randrange(sizes[axis]), {}
        for value in range(start, start + sizes[axis]):
            point[axis] = value % sizes[axis]
            gains[point[axis]] = gain = sum([get(point) in wanted for get, wanted in known])
            if gain == len(known):
                break
        return max(gains, key=gains.get)

    for group in groups:
        free = [axis for axis in range(len(sizes)) if axis not in group]
        for target in sorted(left[group]):
            if target not in left[group]:
                continue
            point = [-1] * len(sizes)
            for axis, value in zip(group, target, strict=True):
                point[axis] = value
            for attempt in range(ATTEMPTS if free else 1):
                if not is_allowed(point, is_partial=True):
                    break
                trial = point.copy()
                for axis in free:
                    trial[axis] = rng.randrange(sizes[axis]) if attempt else best(trial, axis)
                if is_allowed(trial):
                    for g in groups:
                        left[g].discard(getters[g](trial))
                    yield trial
                    break
            left[group].discard(target)


def combinations(layouts, dtypes, cases, options, when, effort):
    """Yield a sample, a setting of the options, and that setting as the call spells it.

    `effort` is "full", "usual" or "least". `when` tells whether a sample and a setting go together.
    """
    axes = [layouts, [*map(np.dtype, dtypes)], cases, [1, 3], *options.values()]
    sizes, rng = [*map(len, axes)], random.Random(0)
    exists = [[dtype in CASES[case] for case in cases] for dtype in axes[DTYPE]]

    def at(point):
        values = [axis[k] for axis, k in zip(axes, point, strict=True)]
        return Sample(*values[:FIRST_OPTION]), dict(
            zip(options, values[FIRST_OPTION:], strict=True)
        )

    def is_allowed(point, is_partial=False):
        if min(point[DTYPE], point[CASE]) >= 0 and not exists[point[DTYPE]][point[CASE]]:
            return False
        return is_partial or when is None or when(*at(point))

    for point in _cover(sizes, _groups(sizes, effort), is_allowed, rng):
        s, setting = at(point)
        yield s, setting, setting

    def respelled(axis, k):
        """Yield points with the dtype `k`. An ignored one shows only on an operand of another."""
        others = [j for j, other in enumerate(axes[DTYPE]) if other is not axes[axis][k]] or [0]
        for _ in range(ATTEMPTS):
            point = [*map(rng.randrange, sizes)]
            point[axis], point[DTYPE], point[CASE] = k, rng.choice(others), 0
            if is_allowed(point):
                yield at(point)

    for axis, name in enumerate(options, FIRST_OPTION):
        for k, dtype in enumerate(axes[axis]):
            for spelling in spellings(dtype) if isinstance(dtype, np.dtype) else []:
                for s, setting in itertools.islice(
                    respelled(axis, k), 1 if effort == "least" else 3
                ):
                    yield s, setting, setting | {name: spelling}

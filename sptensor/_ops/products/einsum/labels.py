"""The labels of a contraction, from einsum's subscripts or tensordot's axes."""

import re
import string
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sptensor._arguments.shapes import as_axis, is_integer
from sptensor._typing import Operand, Shape

# A letter's code point, or a number from the end (-1, -2, ...) for an axis under an ellipsis.
Labels: TypeAlias = tuple[int, ...]

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
# The letter for each number of a sublist. Both are in the order of an implicit output.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Contraction(NamedTuple):
    inputs: list[Labels]
    output: Labels


def split_arguments(function: str, *args: Any) -> tuple[str, tuple[Any, ...]]:
    """Return the subscripts and the operands, from either form of einsum's arguments."""
    if isinstance(args[0], str):
        return args[0], args[1:]
    if len(args) < 2:
        raise TypeError(
            f"{function}: argument #1 'subscripts' must be a string, or an operand that a list of "
            "its labels follows"
        )
    inputs = [_spelled(function, args[k], k + 1) for k in range(1, len(args), 2)]
    output = [_spelled(function, args[-1], len(args))] if len(args) % 2 else []
    return "->".join([",".join(inputs), *output]), args[:-1:2]


def _spelled(function: str, sublist: Any, position: int) -> str:
    is_list = isinstance(sublist, Sequence) or (isinstance(sublist, np.ndarray) and sublist.ndim)
    if not is_list or not all(label is ... or is_integer(label) for label in sublist):
        raise TypeError(
            f"{function}: argument #1 'subscripts' must be a string, or else argument #{position} "
            "a list of integers and at most one Ellipsis"
        )
    for label in sublist:
        if label is not ... and not 0 <= label < len(_LETTERS):
            raise ValueError(
                f"{function}: argument #{position} holds the label {label}, "
                f"but labels are from 0 to {len(_LETTERS) - 1}"
            )
    return "".join("..." if label is ... else _LETTERS[label] for label in sublist)


def from_subscripts(function: str, subscripts: str, shapes: Sequence[Shape]) -> Contraction:
    prefix = f"{function}: argument #1 'subscripts' is {subscripts!r}, "
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    matches = [_TERM.fullmatch(term) for term in (*left.split(","), right)]
    if not all(matches):
        raise ValueError(prefix + "but each term must be letters with at most one '...'")
    *terms, result = (match.groups() for match in matches if match)
    if len(terms) != len(shapes):
        raise ValueError(prefix + f"which is for {len(terms)} operands, but got {len(shapes)}")

    inputs = []
    for position, ((before, dots, after), shape) in enumerate(zip(terms, shapes, strict=True), 2):
        ellipsis_ndim = len(shape) - len(before + after)
        if ellipsis_ndim < 0 or (ellipsis_ndim and not dots):
            raise ValueError(prefix + f"but argument #{position} has shape {shape}")
        inputs.append((*map(ord, before), *range(-ellipsis_ndim, 0), *map(ord, after)))
    uses = Counter(label for labels in inputs for label in labels)
    if not arrow:
        return Contraction(inputs, tuple(sorted(k for k, n in uses.items() if k < 0 or n == 1)))
    batch = sorted(label for label in uses if label < 0)
    if batch and not result[1]:
        raise ValueError(prefix + "but the output needs a '...' for the operands' extra axes")
    output = (*map(ord, result[0]), *batch, *map(ord, result[2]))
    if len(set(output)) < len(output) or not uses.keys() >= set(output):
        raise ValueError(prefix + "but the output must take each label once, from the operands")
    return Contraction(inputs, output)


def stays_sparse(operands: Sequence[Operand], contraction: Contraction) -> bool:
    """Whether einsum's result is sparse: all operands are, or one keeps two sparse axes."""
    kept = [
        len(set(labels[: len(x.sparse_shape)]) & set(contraction.output))
        for x, labels in zip(operands, contraction.inputs, strict=True)
        if not isinstance(x, np.ndarray)
    ]
    return len(kept) == len(operands) or max(kept, default=0) >= 2


def check_optimize(function: str, optimize: Any, operands: int) -> None:
    """Refuse what np.einsum refuses as its `optimize`."""
    if optimize is None or isinstance(optimize, (bool, np.bool_)):
        return
    prefix = f"{function}: argument 'optimize' is {optimize!r}, "
    match optimize:
        case ["einsum_path", *steps]:
            for step in steps:
                if not isinstance(step, Collection) or not all(map(is_integer, step)):
                    raise TypeError(prefix + "but each step must be a tuple of integers")
                if not len(step) or len({k for k in step if 0 <= k < operands}) < len(step):
                    raise ValueError(
                        prefix + f"but step {step} must name some of {operands} operands, once each"
                    )
                operands -= len(step) - 1
            if operands > 1:
                raise ValueError(prefix + f"which leaves {operands} operands, not one")
        case str(name) | [str(name), int() | float()]:
            # NumPy reads the name only if there is an order to choose.
            if operands > 2 and name not in ("greedy", "optimal"):
                raise ValueError(prefix + "but the names are 'greedy' and 'optimal'")
        case _:
            raise TypeError(prefix + "but must be a bool, a name or a path from np.einsum_path")


def from_axes(function: str, axes: Any, a: Shape, b: Shape) -> Contraction:
    what = "argument #3 'axes'"
    if is_integer(axes):
        if not 0 <= axes <= min(len(a), len(b)):
            raise ValueError(f"{function}: {what} is {axes}, but the shapes are {a} and {b}")
        axes = range(-axes, 0), range(axes)
    try:
        left, right = ([side] if is_integer(side) else list(side) for side in axes)
    except (TypeError, ValueError):
        raise TypeError(
            f"{function}: {what} must be an integer or two sequences of axes, not {axes!r}"
        ) from None
    left = [as_axis(function, f"an axis in {what}", axis, len(a)) for axis in left]
    right = [as_axis(function, f"an axis in {what}", axis, len(b)) for axis in right]
    if len(set(left)) < len(left) or len(set(right)) < len(right):
        raise ValueError(f"{function}: {what} is {axes}, which repeats an axis")
    if [a[axis] for axis in left] != [b[axis] for axis in right]:
        raise ValueError(f"{function}: axes {left} of shape {a} do not match axes {right} of {b}")
    paired = dict(zip(right, left, strict=True))
    first = tuple(range(len(a)))
    second = tuple(paired.get(axis, len(a) + axis) for axis in range(len(b)))
    return Contraction([first, second], tuple(k for k in first + second if k not in left))


def for_matmul(a_ndim: int, b_ndim: int) -> Contraction:
    row, inner, column = range(3)
    first = (*range(2 - a_ndim, 0), row, inner)[-a_ndim:]
    second = (*range(2 - b_ndim, 0), inner, column)[:b_ndim]
    return Contraction([first, second], tuple(sorted({*first, *second} - {inner})))


def sizes_of(function: str, inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[int, int]:
    """Return each label's size. Between operands, a size of 1 broadcasts."""
    sizes: dict[int, int] = {}
    sources: dict[int, Shape] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            known, own = sizes.get(label, 1), shape[labels.index(label)]
            if size != own or (size != known and 1 not in (size, known)):
                name = "a batch axis" if label < 0 else f"the label {chr(label)!r}"
                where = f"{shape}" if size != own else f"{sources[label]} and {shape}"
                raise ValueError(
                    f"{function}: {name} has sizes {own if size != own else known} and {size} "
                    f"in {where}"
                )
            if known == 1:
                sizes[label], sources[label] = size, shape
    return sizes

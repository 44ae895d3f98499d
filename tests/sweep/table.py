"""A row of the sweep, the combinations that it is run at, and what is required of each."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pytest
from support.samples import DTYPES
from sweep.combinations import combinations
from sweep.inputs import CASES, MATRICES, OPERANDS, as_operand
from sweep.results import assert_matches, densified, fingerprint, share_memory

import sptensor as st
from sptensor._core.runtime import threads


@dataclass
class Row:
    """How to call a public name, and what it must give.

    Every function here is given its arguments by name: an option, an operand (a key of `OPERANDS`
    or of `operands`), or `s`, the `Sample`. ``**options`` takes the options that are not named.
    `call` gets real operands. The others get their dense equivalents, and for an operand `a` may
    ask for `a_stored`, the mask of its stored positions.
    """

    names: str  # Such as "linalg.cg numpy.sum". ".sum" is that method of each class in `formats`.
    call: Callable
    reference: Callable
    options: dict[str, list] = field(default_factory=dict)  # A np.dtype is tried in each spelling.
    operands: dict[str, Callable] = field(default_factory=dict)  # Each gives an Operand or a value.
    formats: list[str] = field(default_factory=lambda: MATRICES)
    dtypes: list[np.dtype] = field(default_factory=lambda: DTYPES)
    cases: list[str] = field(default_factory=lambda: list(CASES))
    when: Callable | None = None  # False where a combination has no meaning. It gets no operands.
    raises: type | tuple[type, ...] = ()  # The call must raise these just where the reference does.
    warns: type | tuple[type, ...] = ()  # Any other warning is an error.
    ulps: float = 0  # See `assert_matches`.
    check: Callable | None = None  # Replaces that. It may ask for `got`, `expected` and `result`.
    gives: str | Callable | None = None  # The result's format, "sparse" or "dense".
    shares: str | Callable = ""  # The operands whose memory the docs let the result share.
    writes: str = ""  # The operand that the call changes. It is the result, if that is None.
    slow: bool = False  # Try each value of each axis, but do not cross the axes.
    always_raises: bool = False  # Otherwise some combination must give a value.

    @functools.cached_property
    def makers(self):
        """The function that makes each operand that the row uses."""
        named = _parameters(self.reference)[0] | _parameters(self.call)[0]
        asked = {name for name, is_required in named.items() if is_required} - set(self.options)
        return {name: OPERANDS[name] for name in OPERANDS if name in asked} | self.operands

    def combinations(self, in_full):
        axes = self.formats, self.dtypes, self.cases
        if not self.makers and "s" not in _parameters(self.call)[0]:
            axes = self.formats[:1], ["f8"], ["plain"]
        when = self.when and (lambda s, options: _apply(self.when, options, {"s": s}))
        effort = "full" if in_full else "least" if self.slow else "usual"
        return combinations(*axes, self.options, when, effort)


@functools.cache
def _parameters(function):
    """Whether each parameter of `function` is required, and whether it takes other options too."""
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: p.default is p.empty for p in parameters if p.kind != p.VAR_KEYWORD}
    return named, len(named) < len(parameters)


def _apply(function, options, known):
    if not callable(function):
        return function
    names, takes_options = _parameters(function)
    arguments = {
        name: options[name] if name in options else known[name]
        for name, is_required in names.items()
        if is_required or name in options
    }
    return function(**(options | arguments if takes_options else arguments))


def _expected(row, options, known):
    if row.writes:
        known = known | {row.writes: np.array(known[row.writes])}
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = _apply(row.reference, options, known)
        except row.raises as error:
            return error
    return known[row.writes] if row.writes and expected is None else expected


def run_one(row, s, options, spelled):
    """Check one combination. Return whether it gave a value, and not a refusal."""
    operands = {name: as_operand(_apply(f, options, {"s": s})) for name, f in row.makers.items()}
    known, given = {"s": s}, {}
    for name, operand in operands.items():
        known[name], known[f"{name}_stored"] = operand.dense, operand.stored
        given[name] = operand.make()
        if operand.fingerprint is None:
            operand.fingerprint = fingerprint(given[name])
    expected = _expected(row, options, known)

    st.set_num_threads(s.threads)
    if is_refused := isinstance(expected, Exception):
        declared = row.raises if isinstance(row.raises, tuple) else (row.raises,)
        with pytest.raises(next(kind for kind in declared if isinstance(expected, kind))):
            _apply(row.call, spelled, {"s": s, **given})
    else:
        result = _apply(row.call, spelled, {"s": s, **given})
    st.set_num_threads(1)
    for name, operand in operands.items():
        if is_refused or name != row.writes:
            assert fingerprint(given[name]) == operand.fingerprint, f"{name} was changed"
    if is_refused:
        return False

    result = given[row.writes] if row.writes and result is None else result
    got = densified(result)
    if row.check:
        _apply(row.check, options, known | {"got": got, "expected": expected, "result": result})
    else:
        assert_matches(got, expected, row.ulps)
    if gives := _apply(row.gives, options, known):
        kinds = (result.format, "sparse") if hasattr(result, "format") else ("dense",)
        assert gives in kinds, f"the result is {kinds[0]}, not {gives}"
    may_share = [*(_apply(row.shares, options, known) or "").split(), row.writes]
    for name, value in given.items():
        if name not in may_share:
            assert not share_memory(result, value), f"the result shares memory with {name}"
    return True


def run(row, in_full=False):
    """Run a row at all of its combinations, and report the first few that fail."""
    failures, count, answered, tried = [], 0, 0, set()
    grain = threads.set_grain(1)  # Even tiny inputs are split among the threads.
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            for category in row.warns if isinstance(row.warns, tuple) else (row.warns,):
                warnings.simplefilter("ignore", category)
            for s, options, spelled in row.combinations(in_full):
                tried |= {(name, id(value)) for name, value in options.items()}
                count += 1
                try:
                    answered += run_one(row, s, options, spelled)
                except (Exception, pytest.fail.Exception) as error:
                    failures.append(
                        (f"{s.layout}, {s.dtype}, {s.case}, {s.threads} threads, {spelled}", error)
                    )
    finally:
        st.set_num_threads(None)
        threads.set_grain(grain)
    if failures:
        lines = [f"{where}: {error!r}"[:160] for where, error in failures[:12]]
        where, first = failures[0]
        first.add_note(f"{row.names} failed at {where}")
        first.add_note("\n  ".join([f"{len(failures)} of {count} combinations failed:", *lines]))
        raise first
    assert count, "no combination was tried"
    for name, values in row.options.items():
        assert all((name, id(value)) in tried for value in values), f"a {name} was never tried"
    assert bool(answered) != row.always_raises, f"{answered} of {count} combinations gave a value"


class Table:
    """The rows of one file. Calling it adds one; a keyword that `Row` lacks is an option."""

    def __init__(self, **defaults):
        self.rows, self.defaults = [], defaults

    def __call__(self, names, call, reference, **keywords: Any):
        keywords = self.defaults | keywords
        own = {f.name: keywords.pop(f.name) for f in fields(Row) if f.name in keywords}
        self.rows.append(
            Row(names, call, reference, **own | {"options": own.get("options", {}) | keywords})
        )

    def test(self):
        """Return the test that runs each row."""

        @pytest.mark.parametrize("row", self.rows, ids=lambda row: row.names.split()[0])
        def test_row(row, pytestconfig):
            run(row, pytestconfig.getoption("full_sweep"))

        return test_row

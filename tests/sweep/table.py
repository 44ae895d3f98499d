"""A row of the sweep, the combinations that it is run at, and what is required of each."""

import functools
import inspect
import itertools
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pytest
from support.samples import DTYPES
from sweep.inputs import CASES, MATRICES, OPERANDS, Sample, as_operand
from sweep.results import assert_matches, densified, fingerprint, share_memory

import sptensor as st
from sptensor._core.runtime import threads

THREADS = 3
# Each dtype meets each case with this many settings of the options, or with all if they are fewer.
SETTINGS_PER_CELL = 6
BUILTINS = {np.dtype(kind): kind for kind in (bool, int, float, complex)}


@dataclass
class Row:
    """How to call a public name, and what it must give.

    Every function here is given its arguments by name: an option, an operand (a key of `OPERANDS`
    or of `operands`), or `s`, the `Sample`. ``**options`` takes the options that are not named.
    `call` gets real operands. The others get their dense equivalents, and for an operand `a` may
    ask for `a_stored`, the mask of its stored positions.
    """

    names: str  # As `surface.py` spells them, with spaces between. ".sum" is a method of `formats`.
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
        asked = {*_parameters(self.call)[0], *_parameters(self.reference)[0]} - set(self.options)
        return {name: OPERANDS[name] for name in OPERANDS if name in asked} | self.operands

    def samples(self):
        if not self.makers and "s" not in _parameters(self.call)[0]:
            return [Sample(self.formats[0], np.dtype("f8"), "plain")]
        triples = itertools.product(self.formats, map(np.dtype, self.dtypes), self.cases)
        return [Sample(f, dtype, case) for f, dtype, case in triples if dtype in CASES[case]]

    def settings(self):
        values = itertools.product(*self.options.values())
        return [dict(zip(self.options, setting, strict=True)) for setting in values]


@functools.cache
def _parameters(function):
    """The names that `function` asks for, and whether it takes the other options too."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind != p.VAR_KEYWORD and p.default is p.empty]
    return names, any(p.kind == p.VAR_KEYWORD for p in parameters)


def _apply(function, options, known):
    if not callable(function):
        return function
    names, takes_options = _parameters(function)
    arguments = {name: options[name] if name in options else known[name] for name in names}
    return function(**(options | arguments if takes_options else arguments))


def spellings(dtype):
    codes = [dtype.str[1:]] if dtype.kind in "biufc" and dtype.isbuiltin == 1 else []
    return [
        dtype,
        dtype.type,
        dtype.name,
        *codes,
        *([BUILTINS[dtype]] if dtype in BUILTINS else []),
    ]


def combinations(row, in_full):
    """Yield a sample, a setting of the options, and that setting as the call spells it.

    The axes of each group below are crossed, while the other axes take turns.
    """
    rng, samples, settings = random.Random(row.names), row.samples(), row.settings()
    rng.shuffle(samples)
    rng.shuffle(settings)
    turns, tried = itertools.cycle(range(len(settings))), set()

    def allowed(s, k):
        return row.when is None or _apply(row.when, settings[k], {"s": s})

    def cover(candidates, count):
        """Choose `count` settings in turn, each with one of the candidates that it suits."""
        for k in itertools.islice(turns, len(settings)):
            start = rng.randrange(len(candidates))
            s = next((s for s in candidates[start:] + candidates[:start] if allowed(s, k)), None)
            if s is not None:
                yield s, k
                if (count := count - 1) == 0:
                    return

    if in_full:
        groups = [("layout dtype case", len(settings))]
    elif row.slow:
        groups = [("", len(settings)), ("dtype", 1), ("case", 1), ("layout", 1)]
    else:
        groups = [("", len(settings)), ("dtype case", SETTINGS_PER_CELL), ("layout dtype", 1)]
        groups += [("layout case", 2), ("layout", 4 * SETTINGS_PER_CELL)]
    for axes, count in groups:
        cells = {}
        for s in samples:
            cells.setdefault(tuple(getattr(s, axis) for axis in axes.split()), []).append(s)
        for candidates in cells.values():
            for s, k in cover(candidates, count):
                if (s, k) not in tried:
                    tried.add((s, k))
                    yield s, settings[k], settings[k]

    # An ignored dtype shows only on an operand that has another one.
    for name, values in row.options.items():
        for dtype in (value for value in values if isinstance(value, np.dtype)):
            others = [s for s in samples if s.dtype != dtype and s.case == "plain"] or samples
            suited = [k for k, setting in enumerate(settings) if setting[name] is dtype]
            for spelling, k in itertools.product(spellings(dtype), suited[: 1 if row.slow else 2]):
                rng.shuffle(others)
                for s in itertools.islice((s for s in others if allowed(s, k)), 1):
                    yield s, settings[k], settings[k] | {name: spelling}


def _call(row, s, spelled, operands, thread_count):
    """Call on new operands. Return those, and the result or the declared error."""
    st.set_num_threads(thread_count)
    given = {name: operand.make() for name, operand in operands.items()}
    before = {name: fingerprint(value) for name, value in given.items()}
    try:
        result = _apply(row.call, spelled, {"s": s, **given})
    except row.raises as error:
        result = error
    else:
        if row.writes:
            del before[row.writes]
            result = given[row.writes] if result is None else result
    for name, stamp in before.items():
        assert fingerprint(given[name]) == stamp, f"the operand {name} was changed"
    return given, result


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
    """Check one combination on one thread and on several. Return whether it gave a value."""
    operands = {name: as_operand(_apply(f, options, {"s": s})) for name, f in row.makers.items()}
    known = {"s": s}
    for name, operand in operands.items():
        known[name], known[f"{name}_stored"] = operand.dense, operand.stored
    expected = _expected(row, options, known)
    given, result = _call(row, s, spelled, operands, 1)
    _, threaded = _call(row, s, spelled, operands, THREADS)

    if isinstance(expected, Exception):
        declared = row.raises if isinstance(row.raises, tuple) else (row.raises,)
        kind = next(kind for kind in declared if isinstance(expected, kind))
        for answer in result, threaded:
            assert isinstance(answer, kind), f"got {answer!r}, expected {expected!r}"
        return False
    for answer in result, threaded:
        if isinstance(answer, Exception):
            raise answer

    got = densified(result)
    if row.check:
        _apply(row.check, options, known | {"got": got, "expected": expected, "result": result})
    else:
        assert_matches(got, expected, row.ulps)
    if fingerprint(threaded) != fingerprint(result):  # NaN's payload may differ.
        assert_matches(densified(threaded), got)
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
    failures, count, answered = [], 0, 0
    grain = threads.set_grain(1)  # Even tiny inputs are split among the threads.
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            for category in row.warns if isinstance(row.warns, tuple) else (row.warns,):
                warnings.simplefilter("ignore", category)
            for s, options, spelled in combinations(row, in_full):
                count += 1
                try:
                    answered += run_one(row, s, options, spelled)
                except (Exception, pytest.fail.Exception) as error:
                    failures.append((f"{s.layout}, {s.dtype}, {s.case}, {spelled}", error))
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

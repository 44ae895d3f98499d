"""The table of which calls ran on our kernels, and why others were left to SciPy."""

from collections.abc import Iterable

from sptensor._core.interceptor import Interceptor

# The calls and seconds of each method, by why it was left to SciPy, or under None if it was not.
Counts = dict[tuple[str, str | None], tuple[int, float]]


def count(interceptors: Iterable[Interceptor]) -> Counts:
    return {
        (method.label, reason): (tally.calls, tally.seconds)
        for method in interceptors
        for reason, tally in method.tallies.copy().items()
    }


def _rows(before: Counts, after: Counts) -> list[tuple[float, str, int, str]]:
    rows = []
    for (method, reason), (calls, seconds) in after.items():
        earlier_calls, earlier_seconds = before.get((method, reason), (0, 0.0))
        if calls > earlier_calls:
            library = "PyG" if method.startswith("pyg.") else "SciPy"
            answer = "sptensor" if reason is None else f"{library}: {reason}"
            rows.append((seconds - earlier_seconds, method, calls - earlier_calls, answer))
    return rows


def describe(before: Counts, after: Counts) -> str:
    """Return a table of the calls between two counts, with the longest time first."""
    rows = _rows(before, after)
    lines = [f"{'method':28}{'calls':>9}{'seconds':>11}  answered by"]
    for seconds, method, calls, answer in sorted(rows, reverse=True):
        lines.append(f"{method:28}{calls:9,}{seconds:11.4f}  {answer}")
    return "\n".join(lines)


def summarise(before: Counts, after: Counts, seconds: float) -> str:
    """Say how much of a run of so many seconds we answered, and how much we left to SciPy."""
    rows = _rows(before, after)
    overlaps = sum(row[0] for row in rows) > seconds  # Several threads were in calls at once.

    def amount(is_ours: bool) -> str | None:
        chosen = [row for row in rows if (row[3] == "sptensor") == is_ours]
        calls, spent = sum(row[2] for row in chosen), sum(row[0] for row in chosen)
        words = f"{calls:,} sparse call{'s' * (calls > 1)}: {spent:.3g} s"
        share = "summed over threads, in" if overlaps else f"or {spent / seconds:.0%} of"
        return f"{words}, {share} the run's {seconds:.3g} s." if calls else None

    taken, left = amount(True), amount(False)
    lines = [f"sptensor took over {taken or 'nothing, so this run was no faster.'}"]
    if left:
        libraries = sorted({row[3].partition(":")[0] for row in rows} - {"sptensor"}, reverse=True)
        lines.append(f"It left to {' and '.join(libraries)} {left}")
    elif not taken:
        lines.append("It saw no sparse call that it could take.")
    return "\n".join(lines)

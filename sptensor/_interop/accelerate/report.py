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


def describe(before: Counts, after: Counts) -> str:
    """Return a table of the calls between two counts, with the longest time first."""
    rows = []
    for (method, reason), (calls, seconds) in after.items():
        earlier_calls, earlier_seconds = before.get((method, reason), (0, 0.0))
        if calls > earlier_calls:
            answer = "sptensor" if reason is None else f"SciPy: {reason}"
            rows.append((seconds - earlier_seconds, method, calls - earlier_calls, answer))
    lines = [f"{'method':28}{'calls':>9}{'seconds':>11}  answered by"]
    for seconds, method, calls, answer in sorted(rows, reverse=True):
        lines.append(f"{method:28}{calls:9,}{seconds:11.4f}  {answer}")
    return "\n".join(lines)

"""Which matrices SuperLU factorises sooner than we can survey them, judged from a few rows."""

import math

from sptensor._core.direct.glance import Glance
from sptensor._core.interceptor import Declined, require_entries
from sptensor._core.storage import Compressed
from sptensor._tuning import direct, solves


def _entries_needed(a: Compressed, glance: Glance, is_solved_once: bool) -> float:
    per_row = len(a.data) / a.shape[0]
    is_narrow = 2 * glance.reach < min(per_row / direct.MIN_SHARE_OF_BAND, direct.MAX_DIAGONALS)
    if is_narrow and not glance.border:
        if glance.dominant == 1:
            return solves.MIN_ENTRIES_OF_DOMINANT_BAND
        return solves.MIN_ENTRIES_OF_BAND if is_solved_once else math.inf
    # Rows with one entry, such as boundary conditions, say nothing of the rest.
    rest = per_row - 2 * glance.border - glance.singles
    if rest <= direct.MIN_ENTRIES_PER_ROW * (1 - glance.singles):
        return math.inf if glance.border else direct.MIN_ROWS_OF_SYMMETRIC_TREE * per_row
    is_circuit = glance.hollow and glance.unmatched > direct.MAX_UNMATCHED_SHARE_IF_WEAK
    return math.inf if is_circuit else 0


def has_little_fill(a: Compressed, glance: Glance, is_solved_once: bool) -> bool:
    """Whether it seems to be a circuit, an arrow, or a band or tree on which we would not gain."""
    needed = solves.DIRECT_WEIGHT * _entries_needed(a, glance, is_solved_once)
    try:
        require_entries(solves.DIRECT_WEIGHT * len(a.data), (needed, needed))
    except Declined:
        return True
    return False

"""The semirings in NumPy's terms, as a reference."""

import numpy as np

# Each one's addition and multiplication.
SEMIRINGS = {
    "plus_times": (np.add, np.multiply),
    "min_plus": (np.minimum, np.add),
    "max_plus": (np.maximum, np.add),
    "max_times": (np.maximum, np.multiply),
    "max_min": (np.maximum, np.minimum),
    "or_and": (np.logical_or, np.logical_and),
}


def integer_terms(multiply, x, y, infinity, has_term):
    """Exact terms, in which infinity absorbs. Overflow away from infinity raises."""
    dtype = np.result_type(x, y)
    exact = multiply(x.astype(object), y.astype(object))
    is_infinite = ((x == infinity) | (y == infinity)) & (infinity != 0)
    is_beyond = exact > infinity if infinity > 0 else exact < infinity
    return np.where(is_infinite | is_beyond | ~has_term, infinity, exact).astype(dtype)

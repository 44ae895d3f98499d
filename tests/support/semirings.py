"""The reference for the terms of a minimum or a maximum of integers."""

import numpy as np


def integer_terms(multiply, x, y, infinity, has_term):
    """Exact terms, in which infinity absorbs. Overflow away from infinity raises."""
    dtype = np.result_type(x, y)
    exact = multiply(x.astype(object), y.astype(object))
    is_infinite = ((x == infinity) | (y == infinity)) & (infinity != 0)
    is_beyond = exact > infinity if infinity > 0 else exact < infinity
    return np.where(is_infinite | is_beyond | ~has_term, infinity, exact).astype(dtype)

"""A picture of where an array's entries are, with Matplotlib."""

from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arrays.holder import unwrap
from sptensor._ops.construct import parse
from sptensor._ops.reduce import density

_MAX_CELLS = 1024  # Along each side.
_MAX_ASPECT_RATIO = 4  # A more elongated picture is stretched to fill the axes.


def spy(a: Any, ax: Any = None) -> Any:
    """Draw how many entries each part of an array stores, on a logarithmic scale.

    Each cell is one element if there are enough pixels, and otherwise a block of elements.
    Explicit zeros and duplicates count. A vector is one row, and axes after the second are
    added up.

    Parameters
    ----------
    a : sparse array or array_like
        The array to draw, of any rank. The nonzero elements of a dense array count as stored.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot's current axes.

    Returns
    -------
    matplotlib.image.AxesImage
        The image of the counts, with empty cells masked. It can be passed to ``colorbar``.

    Raises
    ------
    ImportError
        If Matplotlib, the ``plot`` extra, is not installed.
    TypeError
        If `ax` is not Matplotlib's ``Axes``.

    Examples
    --------
    >>> import sptensor as st
    >>> from matplotlib.figure import Figure
    >>> figure = Figure()
    >>> image = st.spy(st.csr_array([[1, 0, 2], [0, 0, 3]]), figure.subplots())
    >>> image.get_array().filled(0).astype(int)
    array([[1, 0, 1],
           [0, 0, 1]])
    >>> colorbar = figure.colorbar(image, label="entries")
    """
    colors = require("matplotlib.colors", "plot")
    storage = parse.borrow("spy", "argument #1 'a'", unwrap(a))
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").gca()
    elif not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise TypeError(f"spy: argument #2 'ax' must be Matplotlib's Axes, not {type(ax).__name__}")
    height, width = density.sides(storage.shape)
    stretched = max(height / width, width / height) > _MAX_ASPECT_RATIO
    pixels, sizes = ax.bbox.size[::-1], np.array([height, width], float)
    if not stretched:
        pixels = sizes * min(pixels / sizes)
    # Two pixels for a cell, so that none drops out when a colour bar shrinks the axes.
    counts, steps = density.binned(storage, np.clip(pixels / 2, 1, _MAX_CELLS).astype(int).tolist())
    bottom, right = (count * step - 0.5 for count, step in zip(counts.shape, steps, strict=True))
    shades = np.array([density.LIGHTEST_COLOUR, density.DARKEST_COLOUR]) / 255
    max_count = counts.max()
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        cmap=colors.LinearSegmentedColormap.from_list("entries", shades),
        norm=colors.LogNorm(1, max_count) if max_count > 1 else colors.Normalize(0, 1),
        origin="upper",
        extent=(-0.5, right, bottom, -0.5),
        interpolation="nearest",
        aspect="auto" if stretched else "equal",
    )
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    for axis in (ax.xaxis, ax.yaxis):
        ticks = require("matplotlib.ticker", "plot").AutoLocator()
        ticks.set_params(integer=True, min_n_ticks=1)
        axis.set_major_locator(ticks)
    return image

"""A picture of where an array's entries are, with Matplotlib."""

from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arrays.holder import unwrap
from sptensor._ops.construct import parse
from sptensor._ops.reduce import density

_MOST_CELLS = 1024
_MOST_ELONGATED = 4  # Beyond this ratio of its sides, a picture is stretched to fill the axes.


def spy(a: Any, ax: Any = None) -> Any:
    """Draw how many entries each part of an array stores, on a logarithmic scale.

    A cell is one element where the axes have the pixels for that, and otherwise a block of them.
    Explicit zeros and duplicates count. A vector is one row, and axes after the second are
    added up.

    Parameters
    ----------
    a : sparse array or array_like
    ax : matplotlib.axes.Axes, optional
        By default, pyplot's current axes.

    Returns
    -------
    matplotlib.image.AxesImage
        It holds the counts, and can be given to ``colorbar``.
    """
    colors = require("matplotlib.colors", "plot")
    storage = parse.from_array("spy", "argument #1 'a'", unwrap(a))
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").gca()
    elif not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise TypeError(f"spy: argument #2 'ax' must be Matplotlib's Axes, not {type(ax).__name__}")
    height, width = density.sides(storage.shape)
    stretched = max(height / width, width / height) > _MOST_ELONGATED
    pixels, sizes = ax.bbox.size[::-1], np.array([height, width], float)
    if not stretched:
        pixels = sizes * min(pixels / sizes)
    # Two pixels for a cell, so that none drops out when a colour bar shrinks the axes.
    counts, steps = density.binned(
        storage, np.clip(pixels / 2, 1, _MOST_CELLS).astype(int).tolist()
    )
    bottom, right = (count * step - 0.5 for count, step in zip(counts.shape, steps, strict=True))
    shades = np.array([density.PALEST, density.DARKEST]) / 255
    most = counts.max()
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        cmap=colors.LinearSegmentedColormap.from_list("entries", shades),
        norm=colors.LogNorm(1, most) if most > 1 else colors.Normalize(0, 1),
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

"""An array as HTML, for a notebook."""

import struct
import zlib
from base64 import b64encode
from html import escape

import numpy as np

from sptensor._arrays.holder import ArrayBase
from sptensor._ops.reduce import density
from sptensor._typing import AnyStorage, Array

_LONG_SIDE, _MIN_SIDE, _CELL_SIDE = 192, 24, 3  # In pixels.
_CELL_STYLE = "text-align:left;padding:2px 8px"


def _density_image(storage: AnyStorage) -> str:
    """Return an ``<img>`` element that shades each block of the array by its number of entries."""
    sides = density.sides(storage.shape)
    height, width = (max(_LONG_SIDE * size // max(sides), _MIN_SIDE) for size in sides)
    counts, _ = density.binned(storage, (height // _CELL_SIDE, width // _CELL_SIDE))
    return (
        f'<img alt="where the entries are" width="{width}" height="{height}" '
        f'style="height:{height}px;image-rendering:pixelated;border:1px solid #999" '
        f'src="data:image/png;base64,{b64encode(_encode_png(_colours(counts))).decode()}">'
    )


def _colours(counts: Array) -> Array:
    """Return RGB pixels: white for a count of zero, and otherwise shaded on a log scale."""
    max_count = counts.max()
    depth = (
        np.log(np.maximum(counts, 1)) / np.log(max_count)
        if max_count > 1
        else np.ones(counts.shape)
    )
    shades = density.LIGHTEST_COLOUR + depth[..., None] * np.subtract(
        density.DARKEST_COLOUR, density.LIGHTEST_COLOUR
    )
    return np.where(counts[..., None] > 0, shades.round(), 255).astype(np.uint8)


def _encode_png(pixels: Array) -> bytes:
    """Encode RGB pixels as PNG, so that the summary needs no imaging library."""
    height, width, _ = pixels.shape
    scanlines = b"".join(b"\0" + line.tobytes() for line in pixels)
    chunks = (
        b"IHDR" + struct.pack(">IIBBxxx", width, height, 8, 2),  # RGB, with 8 bits for each.
        b"IDAT" + zlib.compress(scanlines),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def summary(array: ArrayBase) -> str:
    storage = array._storage
    tail = {"dense axes": array.dense_ndim} if array.dense_ndim else {}
    properties = {
        "shape": array.shape,
        **tail,
        "dtype": array.dtype,
        "format": array.format,
        "device": array.device,
        "entries": f"{array.nnz:,}",
        "density": f"{100 * storage.data.size / max(array.size, 1):.3g}%",
        "bytes": f"{array.nbytes:,}",
    }
    rows = "".join(
        f'<tr><th style="{_CELL_STYLE}">{name}</th>'
        f'<td style="{_CELL_STYLE}">{escape(str(value))}</td></tr>'
        for name, value in properties.items()
    )
    return (
        '<div style="display:flex;flex-wrap:wrap;align-items:center;gap:16px">'
        '<table style="color:inherit">'
        f'<caption style="{_CELL_STYLE};caption-side:top">'
        f"{escape(type(array).__name__)}</caption>"
        f"{rows}</table>{_density_image(storage)}</div>"
    )

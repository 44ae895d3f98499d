"""An array as text, and as HTML in a notebook."""

from __future__ import annotations

import struct
import zlib
from base64 import b64encode
from html import escape

import numpy as np

from sptensor._arrays.holder import ArrayBase
from sptensor._backend.transfer import to_device
from sptensor._core import storage
from sptensor._ops.reduce import density
from sptensor._typing import Array

_LONG_SIDE, _MIN_SIDE, _CELL_SIDE = 192, 24, 3  # In pixels.
_CELL_STYLE = "text-align:left;padding:2px 8px"


def _density_image(array: ArrayBase) -> str:
    """Return an ``<img>`` element that shades each block of the array by its number of entries."""
    sides = density.sides(array.shape)
    height, width = (max(_LONG_SIDE * size // max(sides), _MIN_SIDE) for size in sides)
    counts, _ = density.binned(array._storage, (height // _CELL_SIDE, width // _CELL_SIDE))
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


class Display(ArrayBase):
    """`repr`, `str` and the notebook summary."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        """Return a table of the array's properties, beside a picture of where its entries are."""
        tail = {"dense axes": self.dense_ndim} if self.dense_ndim else {}
        properties = {
            "shape": self.shape,
            **tail,
            "dtype": self.dtype,
            "format": self.format,
            "device": self.device,
            "entries": f"{self.nnz:,}",
            "density": f"{100 * self._storage.data.size / max(self.size, 1):.3g}%",
            "bytes": f"{self.nbytes:,}",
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
            f"{escape(type(self).__name__)}</caption>"
            f"{rows}</table>{_density_image(self)}</div>"
        )

    def __repr__(self) -> str:
        tail = f", dense_ndim={self.dense_ndim}" if self.dense_ndim else ""
        return (
            f"<{type(self).__name__}: shape={self.shape}{tail}, dtype={self.dtype}, "
            f"nnz={self.nnz}, device={self.device}>"
        )

    def __str__(self) -> str:
        entries = storage.to_coordinates(to_device("str", self._storage, "cpu"))
        count, shown = len(entries.data), self.maxprint
        lines = [repr(self)]
        for k in range(min(count, shown)):
            value = np.array2string(entries.data[k, ...], threshold=8).replace("\n", "")
            lines.append(f"  {tuple(int(index[k]) for index in entries.coords)}  {value}")
        if count > shown:
            lines.append(f"  ... and {count - shown} more")
        return "\n".join(lines)

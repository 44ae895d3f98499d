"""Draw the pictures of docs/formats.md, from what each format really stores."""

from pathlib import Path

import numpy as np

import sptensor as st

MATRIX = np.array([[1, 2, 0, 0], [0, 3, 0, 0], [0, 0, 4, 5], [6, 0, 0, 7]])
ROW_COLOURS = ["#bcdcf5", "#fbd9a5", "#bfe5c3", "#e6c8ea"]
COLOURS = {MATRIX[at]: ROW_COLOURS[at[0]] for at in zip(*MATRIX.nonzero(), strict=True)}
CELL, MARGIN, LABELS_END = 30, 10, 230


def stored(format):
    """Return each stored array's name, and its elements in groups."""
    a = st.csr_array(MATRIX)
    a = a.tobsr((2, 2)) if format == "bsr" else a.asformat(format)
    if format == "coo":
        return {"data": [a.data], "row": [a.row], "col": [a.col]}
    if format == "dia":
        return {"data": a.data, "offsets": [a.offsets]}
    if format == "dok":
        return {"values": [list(a.values())], "keys": [[f"{i},{j}" for i, j in a.keys()]]}  # noqa: SIM118
    if format == "lil":
        return {"data": a.data, "rows": a.rows}
    if format == "bsr":
        return {"data": a.data.reshape(-1, 4), "indices": [a.indices], "indptr": [a.indptr]}
    data, indices = (np.split(part, a.indptr[1:-1]) for part in (a.data, a.indices))
    return {"data": data, "indices": indices, "indptr": [a.indptr]}


def cell(x, y, text, colour):
    return (
        f'<rect x="{x}" y="{y}" width="{CELL}" height="{CELL}" fill="{colour}" stroke="#888"/>'
        f'<text x="{x + CELL // 2}" y="{y + 20}" text-anchor="middle">{text}</text>'
    )


def picture(format):
    shapes = [
        cell(MARGIN + j * CELL, MARGIN + i * CELL, value or "", COLOURS.get(value, "white"))
        for (i, j), value in np.ndenumerate(MATRIX)
    ]
    arrays, width = stored(format), 0
    for line, (name, groups) in enumerate(arrays.items()):
        x, y = LABELS_END + MARGIN, MARGIN + line * 45 + (3 - len(arrays)) * 22
        shapes.append(f'<text x="{LABELS_END}" y="{y + 20}" text-anchor="end">{name}</text>')
        for group in groups:
            for value in group:
                shapes.append(cell(x, y, value, "white" if line else COLOURS.get(value, "white")))
                x += CELL
            x += MARGIN
        width = max(width, x)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="140" '
        f'viewBox="0 0 {width} 140" font-family="monospace" font-size="14">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


for format in ("coo", "csr", "csc", "bsr", "dia", "dok", "lil"):
    Path(__file__).with_name(f"{format}.svg").write_text(picture(format))

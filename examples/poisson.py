"""Solve -k (u_xx + u_yy) = f on the unit square, with bilinear elements and cg."""

import numpy as np

import sptensor as st

cells = 64
unknowns = (cells - 1) ** 2
# u is zero on the boundary, whose nodes get the number -1.
node = np.pad(np.arange(unknowns).reshape(cells - 1, -1), 1, constant_values=-1)
corners = np.stack([node[:-1, :-1], node[:-1, 1:], node[1:, 1:], node[1:, :-1]], -1).reshape(-1, 4)
rows, columns = np.repeat(corners, 4, axis=1), np.tile(corners, 4)
inside = (rows >= 0) & (columns >= 0)
element = np.array([np.roll([4, -1, -2, -1], shift) for shift in range(4)]) / 6

plan = st.AssemblyPlan((rows[inside], columns[inside]), (unknowns, unknowns))

wave = np.sin(np.pi * np.arange(1, cells) / cells)
shape_of_u = np.outer(wave, wave).ravel()
load = 2 * np.pi**2 * shape_of_u / cells**2

errors = []
for k in (1.0, 5.0):  # The values change and the pattern does not.
    stiffness = plan.assemble(np.broadcast_to(k * element.ravel(), inside.shape)[inside])
    u, _ = st.linalg.cg(stiffness, load, rtol=1e-10)
    errors.append(np.abs(u - shape_of_u / k).max())
    print(f"k = {k}: the largest error is {errors[-1]:.1e}")

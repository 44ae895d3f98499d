"""Finite elements, finite volumes and dynamics."""

import numpy as np

from .inputs import laplacian_2d, program, side, triangles


@program(triangles(18_000))
def skfem_poisson_2d(mesh):
    from skfem import Basis, ElementTriP2, MeshTri, condense, solve
    from skfem.models.poisson import laplace, unit_load

    basis = Basis(MeshTri(*mesh), ElementTriP2())
    return solve(*condense(laplace.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs()))


def poisson_3d(n):
    from skfem import Basis, ElementTetP1, MeshTet, condense
    from skfem.models.poisson import laplace, unit_load

    basis = Basis(MeshTet.init_tensor(*[np.linspace(0, 1, n)] * 3), ElementTetP1())
    return condense(laplace.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs())


@program(side(27, 3))
def skfem_poisson_3d(n):
    from skfem import solve

    return solve(*poisson_3d(n))


@program(side(40, 3))
def skfem_poisson_3d_cg(n):
    from skfem import solve, solver_iter_pcg

    return solve(*poisson_3d(n), solver=solver_iter_pcg(rtol=1e-10))


def heat_matrices(mesh):
    from skfem import Basis, ElementTriP1, MeshTri
    from skfem.models.poisson import laplace, mass

    basis = Basis(MeshTri(*mesh), ElementTriP1())
    inner = basis.complement_dofs(basis.get_dofs())
    k, m = (form.assemble(basis)[inner][:, inner] for form in (laplace, mass))
    return k, m, np.exp(-40 * ((mesh[0][:, inner] - 0.4) ** 2).sum(0))


@program(triangles(10_000))
def skfem_heat_spsolve(mesh):
    """Crank-Nicolson as it is first written, with one `spsolve` for each step."""
    from scipy.sparse.linalg import spsolve

    k, m, u = heat_matrices(mesh)
    left, right = m + 5e-4 * k, m - 5e-4 * k
    for _ in range(30):
        u = spsolve(left, right @ u)
    return u


@program(triangles(30_000))
def skfem_heat_splu(mesh):
    """The same as an expert writes it, with one factorisation."""
    from scipy.sparse.linalg import splu

    k, m, u = heat_matrices(mesh)
    solve, right = splu((m + 5e-5 * k).tocsc()).solve, m - 5e-5 * k
    for _ in range(200):
        u = solve(right @ u)
    return u


@program(side(100, 2))
def fipy_convection_diffusion(n):
    import os

    os.environ.setdefault("FIPY_SOLVERS", "scipy")
    import fipy

    mesh = fipy.Grid2D(nx=n, ny=n, dx=1 / n, dy=1 / n)
    phi = fipy.CellVariable(mesh=mesh, value=0.0)
    phi.constrain(1.0, mesh.facesLeft & (mesh.faceCenters[1] < 0.5))
    phi.constrain(0.0, mesh.facesRight)
    flow = fipy.PowerLawConvectionTerm(coeff=(1.0, 0.3))
    equation = fipy.TransientTerm() + flow == fipy.DiffusionTerm(coeff=0.05)
    for _ in range(20):
        equation.solve(var=phi, dt=0.01)
    return np.array(phi.value)


def make_anisotropic(scale=1.0):
    from pyamg.gallery import diffusion_stencil_2d, stencil_grid

    n = side(450, 2)(scale)
    a = stencil_grid(diffusion_stencil_2d(0.1, np.pi / 6, "FE"), (n, n), format="csr")
    return a, np.random.default_rng(0).random(n * n)


@program(make_anisotropic)
def pyamg_aggregation(system):
    import pyamg

    np.random.seed(0)  # noqa: NPY002 (PyAMG draws from the global generator)
    a, b = system
    return pyamg.smoothed_aggregation_solver(a.copy()).solve(b, tol=1e-10, accel="cg")


@program(side(190, 2))
def lil_assembly(n):
    """The five-point stencil as tutorials write it."""
    from scipy.sparse import lil_matrix
    from scipy.sparse.linalg import spsolve

    a, b = lil_matrix((n * n, n * n)), np.zeros(n * n)
    for i in range(n):
        for j in range(n):
            k = i * n + j
            if i in (0, n - 1) or j in (0, n - 1):
                a[k, k], b[k] = 1.0, float(i == 0)
                continue
            for other in (k - 1, k + 1, k - n, k + n):
                a[k, k] += 1.0
                a[k, other] -= 1.0
    return spsolve(a.tocsr(), b)


@program(side(56, 2))
def ivp_bdf_brusselator(n):
    import scipy.sparse as sp
    from scipy.integrate import solve_ivp

    diffusion = 0.002 * n * n * laplacian_2d(n)

    def rate(t, y):
        u, v = np.split(y, 2)
        return np.r_[1 + u * u * v - 4.4 * u + diffusion @ u, 3.4 * u - u * u * v + diffusion @ v]

    def jacobian(t, y):
        u, v = np.split(y, 2)
        top = [diffusion + sp.diags(2 * u * v - 4.4), sp.diags(u * u)]
        return sp.bmat([top, [sp.diags(3.4 - 2 * u * v), diffusion - sp.diags(u * u)]], "csc")

    x, y = np.meshgrid(*[np.linspace(0, 1, n)] * 2)
    start = np.r_[0.5 + y.ravel(), 1 + 5 * x.ravel()]
    return solve_ivp(rate, (0, 4), start, "BDF", jac=jacobian, rtol=1e-4, t_eval=[4]).y[:, 0]


@program(lambda scale=1.0: max(4, 16 + round(np.log2(scale))))
def expm_spin_chain(spins):
    """A quench of the Heisenberg chain: Kronecker products, then `expm_multiply`."""
    import scipy.sparse as sp
    from scipy.sparse.linalg import expm_multiply

    np.random.seed(0)  # noqa: NPY002 (`onenormest` draws from the global generator)
    paulis = [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]
    bond = sp.csr_matrix(sum(np.kron(p, p) for p in paulis) / 4)
    h = sum(
        sp.kron(sp.kron(sp.identity(2**i), bond), sp.identity(2 ** (spins - i - 2)), format="csr")
        for i in range(spins - 1)
    )
    state = np.zeros(2**spins, complex)
    state[int("01" * (spins // 2), 2)] = 1
    return abs(expm_multiply(-1j * h, state, start=0, stop=12, num=13)[-1]) ** 2

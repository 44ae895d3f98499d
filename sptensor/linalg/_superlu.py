"""SciPy's sparse LU factorisation, and the input that SuperLU does not check itself."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from sptensor._arguments.shapes import as_size
from sptensor._interop.borrow import Call, as_ours
from sptensor._interop.graphs import structural_rank

# SuperLU's other choices need arrays that SciPy never gives it. They are in the order of its enums.
_CHOICES = {
    "ColPerm": ("NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD"),
    "Fact": ("DOFACT",),
    "RowPerm": ("NOROWPERM", "LargeDiag_MC64"),
}
_OPTION_NAMES = {
    "permc_spec": "ColPerm",
    "panel_size": "PanelSize",
    "relax": "Relax",
    "fill_factor": "ILU_FillFactor",
}
# A wider panel overruns SuperLU's histogram of panel widths. The width changes only the speed.
_MAX_PANEL = 20


def _spelled(choice: str) -> str:
    return choice.upper().replace("_", "").replace(" ", "")


def _checked(function: str, name: str, value: Any) -> Any:
    option = _OPTION_NAMES.get(name, name)
    if value is None:
        return None
    if choices := _CHOICES.get(option):
        text = value.decode() if isinstance(value, bytes) else value
        given = _spelled(text) if isinstance(text, str) else text
        if given not in (*map(_spelled, choices), *range(len(choices))):
            raise ValueError(f"{function}: '{name}' is {value!r}, but must be one of {choices}")
    elif option in ("PanelSize", "Relax"):
        value = min(as_size(function, f"'{name}'", value), _MAX_PANEL)
        if option == "PanelSize" and not value:
            raise ValueError(f"{function}: '{name}' is 0, but must be 1 or more")
    elif option == "ILU_FillFactor" and not 1 <= float(value) < math.inf:
        raise ValueError(f"{function}: '{name}' is {value!r}, but must be finite and 1 or more")
    return value


def check_options(call: Call) -> None:
    for name in _OPTION_NAMES.keys() & call.given.keys():
        call[name] = _checked(call.name, name, call[name])
    if options := call.get("options"):
        call["options"] = {key: _checked(call.name, key, x) for key, x in dict(options).items()}


def _lacks_pivots(matrix: Any) -> bool:
    """Whether a matrix is structurally singular. SuperLU then writes out of bounds."""
    is_square = scipy.sparse.issparse(matrix) and matrix.shape == (matrix.shape[0],) * 2
    return bool(is_square and structural_rank(matrix) < matrix.shape[0])


def check_pattern(call: Call) -> None:
    """Report a structurally singular matrix as SciPy reports any other singular one."""
    A = call["A"]
    if not scipy.sparse.issparse(A) and np.ndim(A) == 2:
        call["A"] = A = scipy.sparse.csc_array(A)
    if not _lacks_pivots(A):
        return
    if call.name != "spsolve" or scipy.sparse.issparse(call["b"]):
        raise RuntimeError(f"{call.name}: the factor is exactly singular, by its pattern alone")
    # `spsolve` should warn and return NaN. A diagonal of stored zeros makes it do so safely.
    call["A"] = scipy.sparse.eye_array(A.shape[0], dtype=A.dtype, format="csc") * 0


class SuperLU:
    """The LU factorisation that `splu` and `spilu` return.

    It has the attributes of SciPy's ``SuperLU`` and its method ``solve``, but ``L`` and ``U`` are
    sptensor's arrays.

    Parameters
    ----------
    factors : scipy.sparse.linalg.SuperLU
        SciPy's factorisation.

    Examples
    --------
    >>> from sptensor.linalg import splu
    >>> factors = splu(csr_array([[2.0, 1.0], [0.0, 4.0]]))
    >>> factors.solve(np.array([3.0, 4.0])), factors.U.format
    (array([1., 1.]), 'csc')
    """

    __module__ = "sptensor.linalg"

    def __init__(self, factors: Any) -> None:
        self._factors = factors

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, as_ours(getattr(self._factors, name)))

    def __dir__(self) -> list[str]:
        return dir(self._factors)

"""The names of `scipy.sparse` that belong to its matrix classes, and what replaces each."""

from sptensor._arguments.formats import FORMATS

_REPLACEMENTS = {
    **{f"{format}_matrix": f"{format}_array" for format in FORMATS},
    **{f"isspmatrix_{format}": f'issparse(x) and x.format == "{format}"' for format in FORMATS},
    "bmat": "block_array",
    "diags": "diags_array",
    "eye": "eye_array",
    "identity": "eye_array",
    "isspmatrix": "issparse",
    "rand": "random_array",
    "random": "random_array",
    "spdiags": "dia_array",
    "spmatrix": "sparray",
}


def advice_for(name: str) -> str:
    """Return what to add to the AttributeError for `name`."""
    if name not in _REPLACEMENTS:
        return ""
    return (
        f". Use {_REPLACEMENTS[name]}, but note that `*` is element-wise for arrays, and `@` is "
        "the matrix product. To speed up code that uses SciPy's matrices, keep importing "
        "scipy.sparse and call sptensor.accelerate()"
    )

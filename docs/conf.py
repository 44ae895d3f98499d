"""Sphinx settings. The reference documents the installed package, with its extras."""

import sptensor

project = "sptensor"
author = "the sptensor developers"
copyright = f"2026, {author}"
release = sptensor.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
html_theme = "furo"
html_title = f"{project} {release}"

# Links between pages name headings as they do on a Git host.
myst_heading_anchors = 3

# The reference has a page for each name in the `__all__` of each public module.
autosummary_ignore_module_all = False
autosummary_context = {
    # SciPy's manual describes the names that `linalg` and `csgraph` take from it.
    "own_names": {
        "sptensor.linalg": [
            *("Factorization", "SuperLU", "bicgstab", "cg", "cholesky", "gmres", "lu", "norm"),
            "spsolve_triangular",
        ],
        "sptensor.csgraph": [],
        # Its dtypes are NumPy's.
        "sptensor.array_api": [
            name
            for name in sptensor.array_api.__all__
            if getattr(getattr(sptensor.array_api, name), "__module__", "") == "sptensor.array_api"
        ],
    },
}
autodoc_typehints = "none"
default_role = "py:obj"
numpydoc_show_class_members = False

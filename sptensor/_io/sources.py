"""Telling a file's format, and finding the arrays in it."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from sptensor._arrays.holder import wrap
from sptensor._io.access import streams
from sptensor._io.containers import hdf5, matlab
from sptensor._io.containers.archive import read_archive
from sptensor._io.containers.members import Member, loaded_member
from sptensor._io.containers.npz_members import NpzMembers
from sptensor._io.containers.tenx_folder import TenxFolder
from sptensor._io.containers.trees import TreeMembers
from sptensor._io.tables.edges import read_graph
from sptensor._io.text import svmlight
from sptensor._io.text.matrix_market import read_matrix
from sptensor._io.text.matrix_market_header import at_banner
from sptensor._io.text.reader import Lines, read_lines
from sptensor._io.text.tns import DECLARATION, read_tensor

_SUFFIXES = {
    "Matrix Market": (".mtx", ".mm"),
    "tns": (".tns", ".ttx"),
    "edges": (".txt", ".csv", ".tsv", ".edges", ".edgelist", ".el"),
    "svmlight": (".svm", ".svmlight", ".libsvm"),
    "HDF5": (".h5ad", ".h5", ".hdf5", ".bsp"),
    "zip": (".npz", ".zip"),
    "MATLAB": (".mat",),
}
_MAX_NAMES_SHOWN = 20
# Errors that say nothing about the file, and so are never reworded.
UNRELATED_ERRORS = (ImportError, MemoryError, Warning)


class Members(Protocol):
    def names(self) -> list[str]:
        """Return the candidates for `find`, which gives None for those that are no arrays."""

    def find(self, name: str) -> Member | None: ...


class _Loaded:
    """The members of a format that can only be read whole."""

    def __init__(self, members: dict[str, Member], default: str = "") -> None:
        self._members, self._default = members, default

    def names(self) -> list[str]:
        return [*self._members]

    def find(self, name: str) -> Member | None:
        return self._members.get(name or self._default)


def format_by_name(source: object) -> str | None:
    path = streams.name_of(source)
    suffix = streams.suffixes(path)[0]
    found = next((format for format, suffixes in _SUFFIXES.items() if suffix in suffixes), None)
    # KONECT names its edge lists "out.NAME".
    return found or ("edges" if os.path.basename(path).startswith("out.") else None)


def _binary_format(stream: Any) -> str | None:
    if streams.is_text(stream) or not getattr(stream, "seekable", bool)():
        return None
    start = stream.tell()
    head = stream.read(7)
    is_zip = head[:4] == b"PK\3\4"
    is_hdf5 = not is_zip and hdf5.has_signature(stream, start)  # MATLAB 7.3 is HDF5 too.
    stream.seek(start)
    return "zip" if is_zip else "HDF5" if is_hdf5 else "MATLAB" if head == b"MATLAB " else None


def _read_text(function: str, source: Any, format: str | None, progress: bool) -> dict[str, Any]:
    with read_lines(function, source, progress) as lines:
        head = lines.ahead()
        # Look at a copy, since looking skips comments that the readers need.
        start = Lines(lines.prefix, io.BytesIO(head), lambda _: None, False)
        has_banner = at_banner(start)
        if format == "Matrix Market" or (has_banner and format != "tns"):
            return {"": read_matrix(lines)}
        if format == "tns" or start.tokens()[:1] == [b"sptensor"] or DECLARATION.match(head):
            return {"": wrap(read_tensor(lines, None, None, None))}
        if format == "svmlight" or svmlight.SIGNATURE.search(head):
            return svmlight.read_arrays(lines)
        if format == "edges":
            return {"": wrap(read_graph(lines)[0])}
    raise ValueError(
        "neither its name nor its contents give its format; try read_edges or read_tns"
    )


@contextmanager
def naming_the_file(function: str, source: object) -> Iterator[None]:
    """Turn whatever another library raises for a damaged file into a ValueError that names it."""
    prefix = f"{function}: {streams.name_of(source)}"
    try:
        yield
    except UNRELATED_ERRORS:
        raise
    except Exception as error:
        if str(error).startswith(prefix) or (isinstance(error, OSError) and error.filename):
            raise
        if isinstance(error, BlockingIOError):  # HDF5 cannot lock a file that is being written.
            raise
        cause = str(error).removeprefix("read: ").removeprefix(f"{function}: ")
        if type(error) not in (ValueError, TypeError):
            cause = f"it is damaged ({type(error).__name__}: {cause})"
        raise ValueError(f"{prefix}: {cause}") from None


@contextmanager
def open_members(function: str, source: Any, progress: bool = False) -> Iterator[Members]:
    """Open a file of any format. Use the members inside `naming_the_file`."""
    path = streams.path_of(source)
    with ExitStack() as stack:
        is_folder = path is not None and os.path.isdir(path)
        stream = (
            None
            if is_folder
            else stack.enter_context(streams.open_stream(function, source, "read"))
        )
        with naming_the_file(function, source):
            members = _open(function, source, stream, progress, stack)
        yield members


def _open(function: str, source: Any, stream: Any, progress: bool, stack: ExitStack) -> Members:
    found, named = "Zarr" if stream is None else _binary_format(stream), format_by_name(source)
    if found and stream is not None:
        stack.callback(stream.seek, stream.tell())  # So that another member can be read next.
    if found == "zip":
        import zipfile

        with zipfile.ZipFile(stream) as archive:
            found = "npz" if any(name.endswith(".npy") for name in archive.namelist()) else "Zarr"
    if found == "npz":
        opened = read_archive(function, stream, False, False)
        return NpzMembers(stack.enter_context(opened), progress)
    if found == "Zarr":
        from sptensor._io.containers import zarr

        if stream is None and not zarr.is_store(path := streams.name_of(source)):
            if not (folder := TenxFolder(function, path)).names():
                raise ValueError("it is a folder, but not a Zarr store, and has no matrix.mtx")
            return folder
        return TreeMembers(stack.enter_context(zarr.open_tree(source)))
    if found == "HDF5":
        return TreeMembers(stack.enter_context(hdf5.open_tree(source)))
    if found == "MATLAB" or (named == "MATLAB" and not streams.compressor_of(source)):
        return _Loaded(matlab.members(stream))
    if named in ("HDF5", "zip", "MATLAB"):
        raise ValueError(
            f"it is damaged or compressed, or is not the {named} file that its name says"
        )
    # A pipe can be opened only once.
    is_pipe = streams.path_of(source) and not stream.seekable()
    arrays = _read_text(function, stream if is_pipe else source, named, progress)
    members = {name: loaded_member(array) for name, array in arrays.items()}
    return _Loaded(members, default=next(iter(members)))


def _survey(members: Members) -> tuple[dict[str, Member], dict[str, Exception]]:
    """Return the members, and the errors of those that cannot be read. If none can, raise."""
    held, errors = {}, {}
    for name in members.names():
        try:
            if found := members.find(name):
                held[name] = found
        except UNRELATED_ERRORS:
            raise
        except Exception as error:
            errors[name] = error
    if errors and not held:
        raise next(iter(errors.values()))
    return held, errors


def all_members(function: str, members: Members) -> tuple[dict[str, Member], bool]:
    """Return the members that can be read and whether that is all. Warn of each of the others."""
    held, errors = _survey(members)
    for name, error in errors.items():
        cause = str(error).removeprefix("read: ")
        warnings.warn(f"{function}: {name!r} cannot be read: {cause}", stacklevel=3)
    return held, not errors


def choose(members: Members, name: str | None) -> tuple[str, Member]:
    """Return a name and its member: by default AnnData's X, or the only array or sparse array."""
    tree = members if isinstance(members, TreeMembers) else None
    is_anndata = name is None and tree is not None and tree.is_anndata()
    wanted = ("X" if is_anndata else "") if name is None else name
    wanted = "/".join(filter(None, wanted.split("/")))
    if found := members.find(wanted):
        return wanted, found
    held, errors = _survey(members)
    # A member that cannot be read may be the one that is meant.
    sparse = [key for key, member in held.items() if member.info.format != "dense"]
    sparse += [key for key in errors if not (tree and tree.is_dense(key))]
    # Without X, AnnData's only sparse member is often a graph beside dense counts.
    is_ambiguous = is_anndata and len(held) + len(errors) > 1
    if name is None and len(sparse) == 1 and not is_ambiguous:
        if sparse[0] in errors:
            raise errors[sparse[0]]
        return sparse[0], held[sparse[0]]
    listed = [f"{key!r} ({member.info.format})" for key, member in held.items()]
    listed += [f"{key!r} (unreadable)" for key in errors]
    listed[_MAX_NAMES_SHOWN:] = ["and more"] if len(listed) > _MAX_NAMES_SHOWN else []
    if name is not None:
        problem = f"it has no member {name!r}"
    else:
        lacking = "no 'X'" if is_anndata else f"{len(sparse) or 'no'} sparse members"
        problem = f"it has {lacking}{', so give a name' * bool(held)}"
    if [*held] == [""]:
        raise ValueError(f"{problem}, only one array that has no name")
    raise ValueError(f"{problem}; it holds {', '.join(listed) or 'no matrix'}")

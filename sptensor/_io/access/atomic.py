"""Atomic file replacement: a path holds either the old file or all of the new one.

The contents reach the disk before the name does, so that also holds after a power cut.
"""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from sptensor._io.access.system import system

_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def _hidden_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:40]}.{os.urandom(8).hex()}.tmp")


def _create(path: str, model: str | None) -> BinaryIO:
    """Open a new file that has the access of `model`, or else the default."""
    file = open(path, "x+b", opener=lambda *_: system.create_file(path, model))  # noqa: SIM115
    try:
        if model:
            system.copy_access(model, path)
    except BaseException:
        file.close()
        raise
    return file


def _check_writable(path: str) -> None:
    """Refuse a read-only file, which a rename would replace all the same."""
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)


def _sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: str) -> None:
    """Make a folder's names durable, if we may read it and its file system can. Windows cannot."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


@contextmanager
def atomic_write(path: str, reader: Any = None) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `path`, and rename it to `path` if the block succeeds.

    `reader` is what the caller has open on the old file. It may be closed when the block ends.
    """
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and (not stat.S_ISREG(mode) or path.startswith(_DESCRIPTOR_PATHS)):
        # A pipe, a device or an open file descriptor cannot be replaced, so write to it directly.
        with open(path, "wb") as file:
            yield file
        return
    _check_writable(path)
    destination = os.path.realpath(path)
    folder, temporary = os.path.dirname(destination), _hidden_name(destination)
    try:
        with _create(temporary, None if mode is None else destination) as file:
            yield file
            _sync_file(file)
        system.rename(temporary, destination, reader)
        _sync_folder(folder)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (temporary, None):
            raise OSError(error.errno, error.strerror, path) from None
        raise


def check_key(key: str) -> None:
    if bad := [name for name in key.split("/") if not system.is_file_name(name)]:
        raise ValueError(f"write: {bad[0]!r} cannot be the name of a file or folder on this system")


def _path_of(folder: str, key: str) -> str:
    """The long paths of Windows take only its own separator."""
    return os.path.join(folder, *key.split("/"))


def atomic_folder(
    path: str, files: Mapping[str, bytes], keeps: Callable[[str], bool] | None = None
) -> None:
    """Replace `path` with a folder of `files`, and of the old paths for which `keeps` is true."""
    for key in files:
        check_key(key)
    _check_writable(path)
    destination = os.path.realpath(path)
    new, is_replaced = _hidden_name(destination), os.path.exists(destination)
    try:
        system.create_folder(new, destination if is_replaced else None)
        folders = [""]
        if keeps:
            folders += _link_all(destination, new, "", lambda key: key not in files and keeps(key))
        for key, contents in files.items():
            parents = [key[:at] for at, letter in enumerate(key) if letter == "/"]
            for parent in (x for x in parents if not os.path.isdir(_path_of(new, x))):
                os.mkdir(_path_of(new, parent))
                folders.append(parent)
            model = _model(destination, key, os.path.isfile) if is_replaced else None
            with _create(_path_of(new, key), model) as file:
                file.write(contents)
                _sync_file(file)
        for key in reversed(folders):  # The root comes last, so it hides the rest until then.
            if is_replaced:
                model = _model(destination, key, os.path.isdir)
                system.copy_access(model or destination, _path_of(new, key))
            _sync_folder(_path_of(new, key))
        (_exchange if is_replaced else system.rename)(new, destination)
        _sync_folder(os.path.dirname(destination))
    except OSError as error:
        if error.errno and (error.filename or new).startswith(new):
            raise OSError(error.errno, error.strerror, path) from None
        raise
    finally:
        _delete(new)


def _link_all(old: str, new: str, prefix: str, keeps: Callable[[str], bool]) -> list[str]:
    """Fill `new` with hard links to the files of `old`, and return the folders that this made."""
    import shutil

    folders = []
    for key in filter(keeps, (prefix + name for name in os.listdir(_path_of(old, prefix)))):
        source, target = _path_of(old, key), _path_of(new, key)
        if system.is_link(source):
            os.symlink(os.readlink(source), target, os.path.isdir(source))
        elif os.path.isdir(source):
            os.mkdir(target)
            folders += [key, *_link_all(old, new, f"{key}/", keeps)]
        else:
            try:
                os.link(source, target)
            except OSError:  # The file system has no hard links, or the file is another user's.
                with open(source, "rb") as original, _create(target, source) as file:
                    shutil.copyfileobj(original, file)
                    _sync_file(file)
    return folders


def _model(old: str, key: str, is_alike: Callable[[str], bool]) -> str | None:
    """Return the path in `old` whose permissions `key` copies: the same one, or the nearest."""
    path = _path_of(old, key)
    while not is_alike(path) and path != old:
        path = os.path.dirname(path)
        if not is_alike(path) and os.path.isdir(path):
            with os.scandir(path) as entries:
                beside = [x.path for x in entries if x.is_file(follow_symlinks=False)]
            path = min(beside, default=path)
    return path if is_alike(path) else None


def _exchange(new: str, old: str) -> None:
    """Swap two names: in one step where Linux can, and otherwise by way of a third."""
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    names = _AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(old)
    if rename and rename(*names, _RENAME_EXCHANGE) == 0:
        return
    aside = _hidden_name(old)
    try:
        system.rename(old, aside)
        system.rename(new, old)
    finally:
        if os.path.exists(aside):
            system.rename(aside, new if os.path.exists(old) else old)


def _delete(path: str) -> None:
    """Delete a file or folder as far as we may, with any read-only folders in it."""
    with suppress(OSError):
        if system.is_link(path) or not os.path.isdir(path):
            return os.unlink(path)
        with suppress(OSError):
            os.chmod(path, 0o700)
        for name in os.listdir(path):
            _delete(os.path.join(path, name))
        os.rmdir(path)

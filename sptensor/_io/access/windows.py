"""Locks, permissions and renames on Windows. posix.py has the same functions."""

import ctypes
import errno
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeVar

assert sys.platform == "win32"

import msvcrt  # noqa: E402
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID  # noqa: E402

_T = TypeVar("_T")

# From the Windows SDK.
_GENERIC_READ, _GENERIC_WRITE, _FILE_SHARE_READ = 0x80000000, 0x40000000, 1
_CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
_DELETE_ON_CLOSE, _OPEN_REPARSE_POINT = 0x04000000, 0x00200000
_OWNER_AND_GROUP, _DACL = 3, 4
_INVALID_FUNCTION, _SHARING_VIOLATION, _NOT_SUPPORTED, _INSUFFICIENT_BUFFER = 1, 32, 50, 122

# Names that are refused, trimmed, or taken for a path, a stream or a device.
_DEVICES = r"CON|CONIN\$|CONOUT\$|PRN|AUX|NUL|(COM|LPT)[1-9\xb9\xb2\xb3]"
_RESERVED = rf'.*[\0-\x1f<>:"/\\|?*].*|.*[. ]|({_DEVICES}) *(\..*)?'
_PATIENCE_SECONDS, _PAUSE_SECONDS = 1, 0.01

_kernel, _security = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))
_kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
_kernel.CreateFileW.restype = HANDLE
_security.GetFileSecurityW.argtypes = LPCWSTR, DWORD, LPVOID, DWORD, LPVOID
_security.SetFileSecurityW.argtypes = LPCWSTR, DWORD, LPVOID


def _last_error(path: str) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code), path, code)


def _open(path: str, access: int, sharing: int, disposition: int, flags: int = 0) -> int:
    """Open a file. Unlike with `os.open`, others may then do only what `sharing` lets them."""
    if "\0" in path:
        raise ValueError("embedded null character")
    handle = _kernel.CreateFileW(path, access, sharing, None, disposition, flags, None)
    if handle == HANDLE(-1).value:
        raise _last_error(path)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def _patiently(call: Callable[..., _T], *arguments: Any) -> _T:
    """Retry for a moment. A file that is being scanned for viruses, or deleted, denies access."""
    for _ in range(int(_PATIENCE_SECONDS / _PAUSE_SECONDS)):
        with suppress(PermissionError):
            return call(*arguments)
        time.sleep(_PAUSE_SECONDS)
    return call(*arguments)


def _descriptor(path: str, parts: int) -> bytes:
    """Return parts of a security descriptor, which is empty if the file system has none."""
    size = DWORD()
    while True:
        buffer = ctypes.create_string_buffer(size.value)
        if _security.GetFileSecurityW(path, parts, buffer, size, ctypes.byref(size)):
            return buffer.raw
        if ctypes.get_last_error() in (_INVALID_FUNCTION, _NOT_SUPPORTED):
            return b""
        if ctypes.get_last_error() != _INSUFFICIENT_BUFFER:
            raise _last_error(path)


def copy_access(model: str, path: str) -> None:
    # Only an administrator may give a file away.
    for parts in _DACL | _OWNER_AND_GROUP, _DACL:
        # Both usually inherit the same ACL, and a network share may let nobody set one.
        if (wanted := _descriptor(model, parts)) == _descriptor(path, parts):
            return
        # SE_DACL_AUTO_INHERITED is kept only along with SE_DACL_AUTO_INHERIT_REQ.
        wanted = wanted[:3] + bytes([wanted[3] | wanted[3] >> 2 & 1]) + wanted[4:]
        if _security.SetFileSecurityW(path, parts, wanted):
            return
    raise _last_error(path)


def create_file(path: str, model: str | None) -> int:
    """Nobody else can open the file until it is closed."""
    flags = os.stat(model).st_file_attributes & stat.FILE_ATTRIBUTE_ENCRYPTED if model else 0
    return _open(path, _GENERIC_READ | _GENERIC_WRITE, 0, _CREATE_NEW, flags)


def create_folder(path: str, model: str | None) -> None:
    """A private folder would not hide its files, so this one gets its ACL for them to inherit."""
    os.mkdir(path)
    if model:
        copy_access(model, path)


def is_file_name(name: str) -> bool:
    return not re.fullmatch(_RESERVED, name, re.IGNORECASE | re.DOTALL)


def is_link(path: str) -> bool:
    """Junctions count too."""
    links = stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT
    return os.path.lexists(path) and os.lstat(path).st_reparse_tag in links


def rename(source: str, target: str, reader: Any = None) -> None:
    if reader is not None:
        reader.close()
    try:
        _patiently(os.replace, source, target)
    except PermissionError:
        cause = "Access is denied. Windows cannot replace a file that is open or mapped"
        raise PermissionError(errno.EACCES, cause, source) from None


def _try_lock(name: str) -> int | None:
    try:
        return _open(name, _GENERIC_READ, 0, _OPEN_ALWAYS, _DELETE_ON_CLOSE | _OPEN_REPARSE_POINT)
    except OSError as error:
        if error.winerror != _SHARING_VIOLATION:
            raise
        return None


@contextmanager
def lock(name: str) -> Iterator[None]:
    while (descriptor := _patiently(_try_lock, name)) is None:
        time.sleep(_PAUSE_SECONDS)
    try:
        yield
    finally:
        os.close(descriptor)


def open_without_writers(path: str) -> BinaryIO | None:
    try:
        return open(_open(path, _GENERIC_READ, _FILE_SHARE_READ, _OPEN_EXISTING), "rb")
    except OSError as error:
        if error.winerror != _SHARING_VIOLATION:
            raise
        return None

"""Giving a new file or folder the owner, group, mode and ACLs of the one that it replaces."""

import os
import stat
from contextlib import suppress

_ACLS = ("system.posix_acl_access", "system.posix_acl_default", "system.nfs4_acl")


def _extended_attributes(path: str) -> list[str]:
    try:
        return os.listxattr(path)
    except (AttributeError, OSError):  # This system or file system has none.
        return []


def copy_access(model: str, path: str) -> None:
    """Give a private `path` the access of `model`, without ever granting more than that."""
    status, names = os.stat(model), _extended_attributes(model)
    mode = stat.S_IMODE(status.st_mode)
    if os.path.isdir(path) and not stat.S_ISDIR(status.st_mode):
        mode |= (mode & 0o444) >> 2  # Whoever may read the file may enter the folder.
    for owner in status.st_uid, -1:  # Only root may give a file away.
        with suppress(OSError):
            os.chown(path, owner, status.st_gid)
            break
    if os.stat(path).st_gid != status.st_gid:
        # The group has changed, so group and others get only the rights that both had.
        shared = 0 if {*_ACLS} & {*names} else mode >> 3 & mode & 0o7
        mode, names = mode & 0o700 | shared << 3 | shared, []
    for name in {*_extended_attributes(path)} & {*_ACLS[:2]}:  # Inherited from the folder.
        os.removexattr(path, name)
    for name in names:
        if name in _ACLS:
            os.setxattr(path, name, os.getxattr(model, name))
        elif name.startswith(("user.", "security.selinux")):
            with suppress(OSError):
                os.setxattr(path, name, os.getxattr(model, name))
    os.chmod(path, mode)

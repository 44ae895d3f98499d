"""What writing files needs from the operating system. `posix` and `windows` each provide it."""

import sys

if sys.platform == "win32":
    from sptensor._io.access import windows as system
else:
    from sptensor._io.access import posix as system

__all__ = ["system"]

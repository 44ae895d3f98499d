"""Peer-to-peer rechunking of sparse chunks on a Dask cluster.

Before a worker sends the shards of a chunk, it measures them with ``memoryview(shard).nbytes``.
That bypasses `dask.sizeof` and the serializers, so there is no hook to register with. Our arrays
cannot be buffers, because NumPy would take the buffer for the dense array. So this module wraps
the private function that each shard passes through first.
"""

from functools import partial
from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._interop.import_hook import after_import, on_first_read


def _patch_shard_size(shuffle: Any) -> None:
    original = getattr(shuffle, "_handle_datetime", None)
    if original is None:
        return

    def as_buffer(shard: Any) -> Any:
        # The size only chooses how the shards are packed, so that of the values is close enough.
        if isinstance(shard, sparray):
            return shard._storage.data.reshape(-1).view(np.uint8)
        return original(shard)

    shuffle._handle_datetime = as_buffer


# A worker reads each shard's `base` before it sends it, so that is the first use of our arrays.
on_first_read(
    sparray, "base", partial(after_import, "distributed.shuffle._core", _patch_shard_size)
)

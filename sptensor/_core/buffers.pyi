# Only other Cython modules use this one, through buffers.pxd.

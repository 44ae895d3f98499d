"""The public functions and plans. They check their arguments, and leave the work to `_ops`."""

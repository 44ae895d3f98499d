"""The public functions and plans. They check arguments, and leave the work to `_ops`."""

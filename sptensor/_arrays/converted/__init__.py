"""BSR, DIA, DOK and LIL: the formats that are converted to storage for most operations."""

"""Thresholds for numbering the ids in a table. None of them changes a result."""

# A column is judged by a sample of this many rows. A shorter one is hashed in one piece.
ID_SAMPLE_ROWS = 1 << 15
# If a larger share of the sample is distinct, one hash table for all ids would miss the cache.
MAX_DISTINCT_SHARE = 0.5
# Such a column is split by value into this many parts. More take longer, and fewer more memory.
ID_PARTS = 32
# The table of a shorter column stays in cache. It must not be less than the sample.
MIN_ID_SPLIT_ROWS = 1 << 18
# The rows of one task, which bound its scratch memory.
ID_BLOCK_ROWS = 1 << 19
# Hashing the addresses of Python objects pays if each object is used this often.
MIN_USES_PER_OBJECT = 3

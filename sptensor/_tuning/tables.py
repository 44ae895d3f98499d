"""Thresholds for numbering the ids in a table. None of them changes a result."""

# The size of the sample from which a column's route is chosen. No more rows than this are left to
# one thread, since starting others costs more: 6.7x for `to_table` of 1,000 entries.
ID_SAMPLE_ROWS = 1 << 15
# Threads hash blocks of this many rows, which also bounds their scratch memory: 1.35x on two
# threads for 3 M rows of 10,000 text ids.
ID_BLOCK_ROWS = 1 << 19
# If a larger share of the sample is distinct, one hash table would miss the cache. A long column of
# text is then partitioned by value into so many parts. For 3 M rows of 600,000 ids that gains 2x
# over one table and 1.5x over blocks, but it would lose 2.7x for 10,000 ids, and 1.2x for 40,000
# rows. MIN_ID_SPLIT_ROWS must not be less than the sample.
MAX_DISTINCT_SHARE = 0.5
ID_PARTS = 32
MIN_ID_SPLIT_ROWS = 1 << 18
# If each Python object is used this often, their addresses are hashed first, and each is converted
# once: 2.6x for 3 M rows of 10,000 strings, and 1.6x for 600,000.
MIN_USES_PER_OBJECT = 3

"""Thresholds of the backends: allocation, ufuncs, sorting and scatter.

Names that end in `_NS` are estimates in nanoseconds, from which the number of threads follows.
Only the section on accuracy and the splitting of long rows can change the bits of a result.
"""

from sptensor._core.runtime.cpu import L3_BYTES

# Memory

# Assumed, like the cache sizes, so that every machine takes the same route.
PAGE_BYTES = 4096
# From this size all threads copy: 1.6x on two threads for 512 kB, and 3.3x for 32 MB. Below it
# NumPy's call is cheaper: 1.7x for 8 kB.
MIN_PARALLEL_COPY_BYTES = 1 << 19
# Between these sizes, all threads clear a cached block instead of calling calloc: 2.2x for COO's
# toarray, 16 MB. Above them calloc maps fresh pages, which cost nothing until they are touched:
# 25x for 72 MB with one entry.
MIN_PARALLEL_CLEAR_BYTES = 1 << 20
MMAP_THRESHOLD_BYTES = 32 << 20
# A bound on memory: a view keeps its buffer alive, so it is copied if that is so many times longer.
MAX_BUFFER_TO_VIEW_RATIO = 2

# Ufuncs and filters

# From this size ufuncs run on all threads: 1.5x for a scalar times 1 M entries. Fewer elements go
# to NumPy, whose call is cheaper: 2.6x for 500 entries, and 1.4x for the maximum of 40,000.
MIN_PARALLEL_UFUNC_SIZE = 1 << 15
MIN_PARALLEL_REDUCE_SIZE = 4 * MIN_PARALLEL_UFUNC_SIZE
# Stream compaction, for each element of the mask. It sets the number of threads.
COMPRESS_NS = 0.6

# Conversion to and from dense arrays

# In a larger broadcast view with so many elements for each nonzero, the nonzeros are found once and
# then repeated: 8x for a row with 30 nonzeros, broadcast to 3,000 x 3,000.
MAX_BROADCAST_SCAN_SIZE = 1 << 14
MIN_ELEMENTS_PER_NONZERO = 16
# Densifying by rows gains 1.8x over a scatter, for 1,500 x 1,500 with 75,000 entries. A row is one
# task, so this bound on the rows' mean length also bounds Ctrl-C's delay.
MAX_DENSIFY_ROW_LENGTH = 1 << 16

# Radix sort

# For each entry, in partitioning and again in sorting the buckets. It sets the number of threads.
SORT_PASS_NS = 10
# NumPy sorts fewer entries in the time that the radix sort takes to set up: 2.3x for 200.
MIN_RADIX_SORT_SIZE = 1 << 9
# Buckets of about 2**11 entries are sorted near the L1 cache. More than 2**10 buckets would thrash
# the caches and the TLB while they are written. For 4 M random entries, this gains 1.2x over
# buckets of 2**17, and 1.8x over buckets of 2**7 with no such limit.
BUCKET_BITS = 11
MAX_DIGIT_BITS = 10
# For many cores: buckets for each thread beyond the first, so that uneven ones still balance.
BUCKETS_PER_THREAD = 8
# If the entries span at most one bucket in 8, the histogram is taken again over that range alone:
# 1.6x for 2 M entries in the first 20,000 of 2**26 rows.
REFINE_BUCKET_RATIO = 8
# All threads partition a bucket again if it has over a quarter of a thread's share, and is not
# small: 1.6x on two threads for 2 M entries whose rows follow Zipf's law.
HEAVY_BUCKETS_PER_THREAD = 4
MIN_HEAVY_BUCKET_SIZE = 1 << 15
# Large input is clustered if a few windows of it have over 6 entries for each distinct row. It
# writes to few buckets at a time, so each row gets its own, as long as the threads' counters stay
# few beside the entries: 1.17x for the 2 M entries of a hexahedral mesh, and 1.3x for a tensor of
# as many that is sorted by its first axis.
MIN_CLUSTERED_SORT_SIZE = 1 << 18
CLUSTER_WINDOWS = 4
CLUSTER_WINDOW_SIZE = 1024
MIN_CLUSTER_ENTRIES_PER_ROW = 6
MIN_ENTRIES_PER_COUNTER = 16

# Grouping and load balancing

# About 2**10 evenly spaced entries estimate the distribution of an index, which bounds the cost.
INDEX_SAMPLE_BITS = 10
# For many cores: a long row would hold up one thread, so it is cut into pieces. These fix the order
# of addition, and so must not depend on the number of threads.
MIN_ROW_PIECE_SIZE = 1 << 14
MAX_ROW_PIECES = 1 << 9
# With fewer than two pieces' worth of entries, no row is worth cutting.
MAX_UNSPLIT_ENTRIES = 2 * MIN_ROW_PIECE_SIZE
# A bound on memory: with more rows per entry, only the rows in use get a slot.
MAX_ROWS_PER_ENTRY = 4

# The routes of a scatter

# For each entry, for each byte of its values, and for the first touch of a page of the output. They
# set the number of threads.
SCATTER_ENTRY_NS = 1
SCATTER_BYTE_NS = 0.06
PAGE_FAULT_NS = 300
# For many cores: a sorted index splits at no cost, so each thread gets several tasks.
SORTED_TASKS_PER_THREAD = 4
# A few threads each scan the whole index for their own rows, once the bytes in a row times the
# threads reach this. On two threads: 1.3x for 16 float32 columns and 1.8x for 512, but 0.9x for 8.
MIN_SCAN_BYTES = 64
# With a plan, rows this wide are read at random and reduced group by group: 1.75x for 1 M rows of
# 64 float32 into 100,000.
MIN_SEGMENTED_ROW_BYTES = 128
# Bins pay once the output, times the threads, exceeds the cache: 1.8x on two threads for 8 M
# float64 into as many, and 4.4x for 1 M rows of 64 float16 into 400,000.
MAX_CACHED_OUTPUT_BYTES = L3_BYTES
# They do not if one sampled index in 4 is a repeat, since the hot rows then stay in the cache. One
# pass gains 1.5x on one thread for 500,000 rows of 64 float32 that follow Zipf's law.
HOT_ROW_SAMPLE_RATIO = 4
# For many cores: bins are up to 3.5 times the work of one pass, but all threads share it.
MIN_BINNING_THREADS = 5
# For many cores: a scatter that is quicker than setting up the bins does without them.
MIN_BINNED_NS = 300_000

# Scatter by bins (propagation blocking)

# A bound on memory: each chunk of the index has a counter for every 2**16 rows.
MAX_BINNED_ROWS = 1 << 31
# Rows of values up to this size are copied into the bins, and not read at random afterwards: 1.6x
# for 2 M rows of 3 float32.
MAX_CARRIED_ROW_BYTES = 32
# A chunk is partitioned within the L2 cache: 1.1x for 1.6 M rows of 8 float32. A bin's totals stay
# there too: 1.25x for 1 M rows of 64 float16.
BIN_CHUNK_BYTES = 5 << 17
BIN_BYTES = 1 << 18
# A bound on complexity: each bin visits every chunk, so bins grow instead of exceeding 2**10.
MAX_BIN_BITS = 10
# Bounds on memory. Values are carried in rounds, each of which passes over the output. A round's
# scratch is 4 times the output or 64 MB, within the 16 bytes an index that `scatter_add` promises.
BIN_ROUND_RATIO = 4
MIN_BIN_ROUND_BYTES = 1 << 26
MAX_BIN_SCRATCH_PER_ENTRY = 14
# For many cores: each thread gets several bins, so that uneven ones still balance. A small bin is
# folded in a copy, to avoid false sharing with its neighbours. A bin with over about half of a
# thread's share of the entries is split by rows, and such a row into whole cache lines.
BINS_PER_THREAD = 16
MAX_PRIVATE_BIN_BYTES = 1 << 13
HOT_PIECES_PER_THREAD = 2
MIN_COLUMN_PIECE_BYTES = 64

# Sums in 64 bits

# Adding to a table of all the sums takes one thread, but spares sorting the index: 4.8x for 2 M
# float32 into 10,000. Narrow rows gain too while the table stays in the cache: 1.7x for 8 columns.
MAX_TABLE_ROW_WIDTH = 16
MAX_TABLE_BYTES = 1 << 24
MAX_TABLE_ROWS_PER_ENTRY = 2
# A table for each part of the rows lets threads share them: 1.8x on two, for 1 M float32 into
# 10,000. Each further table must be cleared and merged, so it needs enough entries.
MIN_SPLIT_TABLE_ELEMENTS = 1 << 16
MIN_ENTRIES_PER_TABLE_ROW = 16
MAX_TABLES = 16
# Up to this length, one thread counts an index into order faster than the radix sort: 1.5x
# for the sum of 16,000 rows of 64.
MAX_COUNTING_SORT_SIZE = 1 << 17
# From this size, a gather writes past the caches: 1.6x for 100,000 rows of 64 float32.
MIN_STREAMED_GATHER_BYTES = 1 << 23
# Up to this many elements, one operator of PyTorch's takes less time than the way to our kernel.
MAX_TORCH_SCATTER_ELEMENTS = 1 << 17
# So it does for a few wide rows that stay in the cache: 1.2x for the sum of 5,000 rows of 64.
MAX_TORCH_SCATTER_ROWS = 1 << 13

# On a GPU, a sum this small is one launch in which each output element reads the whole index. On an
# H200, 1,000 entries take 0.32 ms so, and the launches of a sort 0.41. The second limit is a guess.
MAX_GPU_SCANNED_ENTRIES = 1 << 10
MAX_GPU_SCAN_STEPS = 1 << 27

# A list of edges is summed as it comes, with no sort, unless a node has more edges than single
# precision adds accurately.
MAX_DEGREE_UNSORTED = 1 << 10

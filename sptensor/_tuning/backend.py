"""Thresholds of the backends: allocation, ufuncs, sorting and scatter.

Names that end in `_NS` are estimates in nanoseconds, from which the number of threads follows.
Only the section on accuracy and the splitting of long rows can change the bits of a result.
"""

from sptensor._core.runtime.cpu import IS_INTEL, L3_BYTES

# Memory

# Assumed, like the cache sizes, so that every machine takes the same route.
PAGE_BYTES = 4096
# Below these sizes, one thread finishes before the others have started.
MIN_PARALLEL_CLEAR_BYTES = 1 << 20
MIN_PARALLEL_COPY_BYTES = 1 << 19
# From this size malloc maps fresh pages, which are already zero and cost nothing until touched.
MMAP_THRESHOLD_BYTES = 32 << 20
# A result of up to this size is assumed to fit in memory, without a trial allocation.
MAX_UNPROBED_BYTES = 1 << 28
# A view keeps its whole buffer alive, so it is copied if the buffer is over this many times longer.
MAX_BUFFER_TO_VIEW_RATIO = 2

# Ufuncs and filters

# Fewer elements go to NumPy, whose call is cheaper to set up. A reduction does less per element.
MIN_PARALLEL_UFUNC_SIZE = 1 << 15
MIN_PARALLEL_REDUCE_SIZE = 4 * MIN_PARALLEL_UFUNC_SIZE
# From this size, finding the minimum and the maximum is cheaper than a temporary array of abs().
MIN_TWO_PASS_ABS_SIZE = 1 << 13
# Stream compaction, for each element of the mask.
COMPRESS_NS = 0.6

# Conversion to and from dense arrays

# A dense array of up to this size is scanned in full, even if it is a broadcast view.
MAX_BROADCAST_SCAN_SIZE = 1 << 14
# With this many elements per nonzero, repeating and sorting the nonzeros beats the full scan.
MIN_ELEMENTS_PER_NONZERO = 16
# Densifying gives each row to one thread, so rows that are longer on average are scattered instead.
MAX_DENSIFY_ROW_LENGTH = 1 << 16

# Radix sort

# For each entry, in the partitioning pass and again in sorting the buckets.
SORT_PASS_NS = 10
# NumPy sorts fewer entries than this in the time that the radix sort takes to set up.
MIN_RADIX_SORT_SIZE = 1 << 9
# A bucket of 2**13 entries and its scratch copy fit in the L2 cache.
BUCKET_BITS = 13
# Up to 2**7 write streams cost nothing, so buckets shrink to near the L1 cache's size until then.
SMALL_BUCKET_BITS = 11
FREE_DIGIT_BITS = 7
# More than 2**10 write streams thrash the caches and the TLB.
MAX_DIGIT_BITS = 10
# Buckets for each thread beyond the first, so that uneven buckets still balance the load.
BUCKETS_PER_THREAD = 8
# The digit may grow by this many bits if the rest of the key then fits in 32 bits.
MAX_EXTRA_DIGIT_BITS = 2
# If the entries span at most one bucket in 8, the histogram is taken again over that range alone.
# A digit of under 4 bits has too few buckets to tell.
REFINE_BUCKET_RATIO = 8
MIN_REFINE_DIGIT_BITS = 4
# A bucket with over a quarter of a thread's share would hold up the others, so all threads
# partition it again, unless it is too small to repay that.
HEAVY_BUCKETS_PER_THREAD = 4
MIN_HEAVY_BUCKET_SIZE = 1 << 15
# Smaller input does not repay checking whether it is already grouped by row.
MIN_ROW_SORT_SIZE = 1 << 11

# Input is clustered if a few windows of it have over 6 entries for each distinct row. Such input
# writes to few buckets at a time, so it can afford a bucket for each row.
CLUSTER_WINDOWS = 4
CLUSTER_WINDOW_SIZE = 1024
MIN_CLUSTER_ENTRIES_PER_ROW = 6
# Smaller input does not repay the sampling.
MIN_CLUSTERED_SORT_SIZE = 32 << BUCKET_BITS
# Each thread has a counter for each bucket, and the counters must stay few beside the entries.
MIN_ENTRIES_PER_COUNTER = 16

# Grouping and load balancing

# About 2**10 evenly spaced entries estimate the distribution of an index.
INDEX_SAMPLE_BITS = 10
# A long row would hold up one thread, so it is cut into pieces. These fix the order of addition,
# and so must not depend on the number of threads.
MIN_ROW_PIECE_SIZE = 1 << 14
MAX_ROW_PIECES = 1 << 9
# With fewer than two pieces' worth of entries, no row is worth cutting.
MAX_UNSPLIT_ENTRIES = 2 * MIN_ROW_PIECE_SIZE
# Up to this many rows per entry, a slot for every row is cheaper than finding the rows in use.
MAX_ROWS_PER_ENTRY = 4

# Scatter: a segmented reduction, which reads the values at random, or a pass in input order

# Narrower rows are too slow to read at random, even if the index is already grouped.
MIN_SEGMENTED_ROW_BYTES = 128
# Output rows that take more than this miss the cache when they are updated in input order.
MAX_CACHED_OUTPUT_BYTES = L3_BYTES
# If one sampled index in 4 is a repeat, a few hot rows get most updates and stay in the cache.
HOT_ROW_SAMPLE_RATIO = 4
# On a Xeon, updating rows beyond the L2 caches is so slow that sorting the index first pays, for
# wide rows that each get a few entries.
GROUPING_PAYS = IS_INTEL
MIN_GROUPED_OUTPUT_BYTES = 1 << 22
MIN_GROUPED_ROW_BYTES = 256
MIN_GROUPED_ENTRIES_PER_ROW = 2

# Scatter in input order, where each thread owns a range of the output rows

# For each entry, and for each byte of its values.
SCATTER_ENTRY_NS = 1
SCATTER_BYTE_NS = 0.06
# The first touch of a page of the output costs far more than an addition does.
PAGE_FAULT_NS = 300
# A sorted index splits at no cost, so it gets several tasks per thread for load balancing.
SORTED_TASKS_PER_THREAD = 4
# A few threads can each scan the whole index for their own rows. More would repeat too much work.
MAX_SCANNING_THREADS = 4
# Scanning pays once the bytes per entry, times the threads, reach this.
MIN_SCAN_BYTES = 64

# Scatter by bins (propagation blocking)

# A shorter scatter does not repay setting up the bins.
MIN_BINNED_NS = 300_000
# Each chunk of the index has a counter for every 2**16 rows, and those must stay few.
MAX_BINNED_ROWS = 1 << 31
# Rows of values up to this size are copied into the bins. Wider ones are read where they lie.
MAX_CARRIED_ROW_BYTES = 32
# Carrying triples the work on an output that is in cache, so it needs this many threads to pay.
MIN_CARRYING_THREADS = 8
# On fewer it pays only for narrower rows, once the output times the threads exceeds this.
MIN_CARRIED_OUTPUT_BYTES = 24 << 20
# A bin's totals stay in the L2 cache, unless that makes over 2**10 bins, whose entries would
# come in runs too short to prefetch.
BIN_BYTES = 1 << 18
MAX_BIN_BITS = 10
# Up to this many, so that uneven bins still balance the load.
BINS_PER_THREAD = 16
# A chunk is partitioned within the L2 cache.
BIN_CHUNK_BYTES = 5 << 17
# The entries of one round take this many times the output's size, which each round passes over.
BIN_ROUND_RATIO = 4
# Rounds do not go below this size, since each makes the threads wait for one another twice.
MIN_BIN_ROUND_BYTES = 1 << 26
# With the counters, this keeps within the 16 bytes for each index that the manual promises.
MAX_BIN_SCRATCH_PER_ENTRY = 14
# A bin this small is folded in a copy: its first and last cache lines are its neighbours' too.
MAX_PRIVATE_BIN_BYTES = 1 << 13
# A bin or a row is split if it has over about half of one thread's share of the entries.
HOT_PIECES_PER_THREAD = 2
# A row is split into whole cache lines.
MIN_COLUMN_PIECE_BYTES = 64

# Sums in 64 bits

# Adding to a table of all the sums takes one thread, but spares sorting the index. That pays for
# single values. While the table stays in the cache, it pays for narrow rows or few threads too.
MAX_TABLE_ROW_WIDTH = 16
MAX_TABLE_THREADS = 2
MAX_TABLE_BYTES = 1 << 24

# On a GPU, a sum this small is one launch in which each output element reads the whole index. These
# are estimates: either limit should cost about what the launches of a sort do.
MAX_GPU_SCANNED_ENTRIES = 1 << 10
MAX_GPU_SCAN_STEPS = 1 << 27

"""The live store's layout. native/write_headers.py gives these numbers to C.

Users' files hold them. Never change or reuse one: a new kind, table or column takes the next free
number, and raises its COUNT.

A store is a run of little-endian cells. The first cell holds a StoreHeader. Every other cell says
in its header what it is, so cells are only appended and then updated in place. Readers skip the
kinds, series and columns that they do not know. NumPy and `struct` both read the fields' codes.
"""

STORE_MAGIC = "FHTRLIVE"
STORE_VERSION = 1

# The start of the first cell. Stores of version 0.2.0 and earlier have 0 in the last two.
STORE_HEADER_FIELDS = [
    ("magic", "<c", 8),
    ("version", "<I"),
    ("is_behind", "<I"),  # it is a copy, and the process may go on
    ("cells", "<Q"),  # in use; a file that holds fewer lacks some calls
]

CELL_BYTES, PAYLOAD_BYTES, CHUNK_CELLS = 256, 248, 1024
NARROW_COUNTS, WORDS = 124, 31  # a payload's 16-bit and 64-bit values
PROCESS = 0  # the owner of cells that belong to no region

# HdrHistogram's buckets at three significant digits, for nanoseconds below 2^63.
HALF_BUCKET_BITS, BUCKETS = 10, 55296

# A time window is 2^level ns wide: at least 17 ms, and a recent one at most 8.6 s. Its histogram
# has 2^COARSE_BITS buckets for each factor of two. data/timeline.py says how windows merge.
FINEST_LEVEL, RECENT_LEVEL, OLDER_WINDOWS, RECENT_WINDOWS = 24, 33, 24, 8
LEVEL_MASK, COARSE_BITS, WINDOW_COUNTS = 63, 3, 56

# How many single calls are kept for each clock: a process's latest, and a region's slowest.
LATEST_CALLS, SLOWEST_CALLS, CALLS_A_CELL = 2048, 8, 4

RANKING_LENGTH, RANKED_A_CELL, NAME_BYTES = 120, 10, 244

SLOW_CALLS_A_CELL, PAUSE_KINDS, LINE_COLUMNS = 2, 8, 16

STACKS_A_CELL, ROWS_A_CELL = 15, 3

# Clips are kept for the main thread's loop, and for the regions that take most time.
LOOP_CLIPS, TYPICAL_LOOP_CLIPS, CLIPPED_REGIONS, CLIPS_A_REGION = 6, 2, 8, 4
LOOP_CLIP_SPANS, REGION_CLIP_SPANS, SPANS_A_CELL = 4000, 2000, 5

# Cells ------------------------------------------------------------------------------------------


class Kind:
    TEXT = 1  # a piece of the JSON that describes the owner; part 0 starts a newer one
    SUMS = 2  # a table of doubles; the series is a Table
    SUMMARY = 3  # a histogram's exact figures, by Summary
    NARROW = 4  # 16-bit counts of the buckets from part * NARROW_COUNTS on
    WIDE = 5  # 64-bit counts to add to the narrow ones, from part * WORDS on
    WINDOW = 6  # a Window, with the buckets from part * WINDOW_COUNTS on
    CALLS = 7  # CallRecords
    ACTIVITY = 8  # an activity table's columns from part * WORDS on
    RANKING = 9  # RankingEntries
    NAME = 10  # a NamePiece
    SOURCE = 11  # a NamePiece of the JSON that describes a source line
    LINE = 12  # a LineEntry; the series is a LineSeries
    SLOW = 13  # SlowRecords
    FUNCTION = 14  # a NamePiece of the JSON that describes a function, as it does a source line
    STACKS = 15  # StackRecords
    PROFILE = 16  # ProfileRows
    CLIP = 17  # a ClipHead; the series is its place among the clips
    SPANS = 18  # the serial of that ClipHead, and SpanRecords from part * SPANS_A_CELL on


CELL_HEADER_FIELDS = [
    ("owner", "<I"),  # a region's number, or PROCESS
    ("part", "<H"),
    ("series", "<B"),
    ("kind", "<B"),  # written last: a reader takes a cell of kind 0 as unused
]

WINDOW_FIELDS = [
    ("key", "<q"),  # the window's start plus its level; 0 if the cell is unused
    ("count", "<Q"),
    ("total_ns", "<d"),
    ("counts", "<I", WINDOW_COUNTS),  # each stops at its greatest value
]

CALL_RECORD_FIELDS = [
    ("owner", "<I"),  # 0 if the record is unused
    ("thread", "<H"),  # 0 for a duration that was measured elsewhere
    ("gpu", "<B"),
    ("failed", "<B"),
    ("stream", "<Q"),
    ("ended_ns", "<q"),  # from 1970
    ("extent_ns", "<q"),  # from entry to exit; above host_ns only for a generator
    ("host_ns", "<q"),
    ("queued_ns", "<q"),  # -1 if not measured
    ("device_ns", "<q"),  # -1 if not measured
]

RANKING_ENTRY_FIELDS = [
    ("number", "<Q"),
    ("count", "<d"),
    ("ns", "<d"),
]

# The next piece of the kernel name that has this number.
NAME_PIECE_FIELDS = [
    ("number", "<I"),
    ("text", "<c", NAME_BYTES),
]

# What one kind of CUDA call on one source line has added up to.
LINE_ENTRY_FIELDS = [
    ("source", "<I"),  # the line's number as a Kind.SOURCE, or a SpecialSource
    ("origin", "<I"),  # likewise: the latest line to download what this one uploads, or 0
    ("kind", "<Q"),  # a LineKind
    ("sums", "<d", LINE_COLUMNS),
]

# One of a region's slowest calls on the host clock.
SLOW_RECORD_FIELDS = [
    ("owner", "<I"),  # 0 if the record is unused
    ("child", "<I"),  # the owner inside it that took most more than usual, or 0
    ("number", "<q"),  # among the region's calls, from 0
    ("ended_ns", "<q"),  # these three are as in its CallRecord
    ("extent_ns", "<q"),
    ("host_ns", "<q"),
    ("child_ns", "<q"),  # how much more that child took
    ("known", "<q"),  # a Known
    ("paused_ns", "<q", PAUSE_KINDS),  # by Pause
]

# A stack is its caller's stack and one more frame. Stack 0 is empty.
STACK_RECORD_FIELDS = [
    ("number", "<I"),  # 0 if the record is unused
    ("caller", "<I"),  # a lower number
    ("line", "<I"),
    ("function", "<H"),  # its number as a Kind.FUNCTION, or 0 for frames that were left out
    ("owner", "<H"),  # a Code
]

# The samples of one stack, or the launches of one kernel from it. A row with no `ns` is unused.
PROFILE_ROW_FIELDS = [
    ("stack", "<I"),
    ("region", "<I"),  # the owner of the innermost open call, or PROCESS
    ("kernel", "<H"),  # the number of its name
    ("doing", "<B"),
    ("on_main", "<B"),  # whether it is of the process's main thread
    ("spare", "<I"),
    ("ns", "<q"),  # on the host; for Doing.KERNEL, on the GPU
    ("count", "<q"),  # how often a thread came to this stack, or the launches
    ("first_ns", "<q"),  # these two count from the start of the process's wall time
    ("last_ns", "<q"),
    ("first_visit_ns", "<q"),  # the part of `ns` before a thread first left this stack
    ("watched_ns", "<q"),  # the part of `ns` in which it is known whether the GPU had work,
    ("idle_ns", "<q"),  # and the part in which it had none
]

# A clip is all that one thread and the GPUs did in a stretch of time. Its times count from 1970.
CLIP_HEAD_FIELDS = [
    ("serial", "<Q"),  # 0 while the clip is being written
    ("from_ns", "<q"),
    ("until_ns", "<q"),
    ("gpu_from_ns", "<q"),  # the GPUs' work is known between these two
    ("gpu_until_ns", "<q"),
    ("grain_ns", "<q"),  # shorter calls are left out, and other spans are joined up to this length
    ("owner", "<I"),  # the region that it was kept for, or PROCESS
    ("thread", "<I"),  # as the system numbers it
    ("spans", "<I"),
    ("is_estimate", "<H"),  # of the GPUs' times
    ("is_slow", "<H"),  # it was kept for being slow, and not for being typical
]

SPAN_RECORD_FIELDS = [
    ("start_ns", "<q"),
    ("end_ns", "<q"),
    ("moment_ns", "<q"),  # when a sample was taken, or when work was launched
    ("place", "<I"),  # by SpanKind; 0 if it is not known, or differs among those that were joined
    ("detail", "<I"),  # likewise: a kernel's name, a copy's bytes, or a later call's number
    ("thread", "<I"),
    ("filled", "<f"),  # the part of its length in which the call ran, or those that were joined
    ("count", "<H"),  # how many were joined
    ("stream", "<H"),  # a hash
    ("kind", "<B"),
    ("doing", "<B"),  # a Doing, or a copy's Route
    ("device", "<B"),
    ("spare", "<B"),
]


# Histograms -------------------------------------------------------------------------------------


# A region's histograms.
class Series:
    HOST = 0
    DEVICE = 1
    QUEUED = 2
    READY = 3
    CORRECTED = 4
    COUNT = 5


# The process's histograms: the recorder's own time for a call.
class Cost:
    HOST_ONLY = 0
    WITH_DEVICE = 1


# The words of a summary cell. The minimum is inverted so that a new, zeroed cell has none.
class Summary:
    TOTAL_LOW = 0
    TOTAL_HIGH = 1
    INVERTED_MIN = 2
    MAX = 3


# Tables of sums ---------------------------------------------------------------------------------


# A region's tables. The numbers from 4 on are the evidence tables, listed below.
class Table:
    CALLS = 0
    READBACK = 1
    EPOCH_CALLS = 2  # column k counts calls 2^k to 2^(k+1) - 1
    EPOCH_LOGS = 3  # column k sums log2(host_ns + 1) over the same calls
    COUNT = 16


# How a call with device time behaved. store/device_stats.c decides.
class Class:
    ASYNC = 0  # it returned well before its GPU work ended
    BACKLOG = 1  # it returned as the work queued before it ended
    BEHIND = 2  # it was mostly queued, but went on after that work had ended
    REST = 3  # none of those
    SHARED = 4  # a region of another thread or task was open on its stream
    UNPLACED = 5  # it has a device time, but no queued or ready time
    COUNT = 6


# The evidence table of each Class: for a process's first call of the region, and for the rest.
LATER_EVIDENCE_TABLES = [4, 5, 6, 7, 8, 9]
FIRST_EVIDENCE_TABLES = [10, 11, 12, 13, 14, 15]


# The columns of Table.CALLS.
class Calls:
    ERRORS = 0
    WARMUP = 1
    OPEN = 2
    FIRST = 3  # first calls: one for each process
    FIRST_NS = 4
    SELF_NS = 5
    OVERLAPPED = 6  # calls whose children overlapped, and so have no self time
    OUTERMOST_NS = 7  # host time with warm-up, but without a recursion's inner calls
    SYNCED = 8
    DECLARED = 9  # calls that were given a device, a stream or an amount of work
    # Calls without device time, by the reason.
    NO_DEVICE = 10
    CAPTURE = 11
    SAMPLED_OUT = 12
    OVERFLOW = 13
    DEVICE_ERROR = 14
    # The work of calls with no device, and their host time.
    FLOPS = 15
    FLOPS_NS = 16
    BYTES = 17
    BYTES_NS = 18
    APART = 19  # calls that were not on their parent's stream
    STARTED_CUDA = 20  # calls with no device, in which their thread began to use CUDA
    PAUSED_NS = 21  # and on to 28: a column for each Pause
    EXPLAINED = 29  # the calls that those columns are of
    PARTIAL = 30  # not 0 if some calls were neither timed nor counted


# The columns of Table.READBACK, which is filled when a call's events are read.
class Readback:
    DEVICE_ERROR = 0
    FLOPS = 1
    FLOPS_DELIVERED_NS = 2
    FLOPS_DEVICE_NS = 3
    BYTES = 4
    BYTES_DELIVERED_NS = 5
    BYTES_DEVICE_NS = 6
    WIDENED = 7  # calls whose device span followed their work to other streams
    FOUND_DEVICE = 8  # those of them that Calls.NO_DEVICE had counted
    OTHER_STREAM = 9  # calls whose work on other streams could not be timed


# More columns of Table.READBACK, for BLAS calls, which have no events. The host side writes them.
class OperandColumn:
    REUSED_CALLS = 29  # calls whose largest input an earlier call had read, unchanged
    ADDING_CALLS = 30  # calls whose beta was not 0, so that they read their result too


# The modules of the regions that hooked routines get.
BLAS_MODULE = "<blas>"
CUBLAS_MODULE = "<cublas>"
BACKWARD_CUBLAS_MODULE = "<cublas in backward>"  # on a thread of autograd's, in no region there
# The key of the calls that a LAPACK routine makes, if it is not hooked itself.
INSIDE_LAPACK_KEY = "inside LAPACK"
NVTX_MODULE_START = "<nvtx"  # an NVTX range has the module <nvtx>, or <nvtx DOMAIN>
# A process's "nvtx": whether its ranges came to us, or to another tool.
NVTX_HEARD = "heard"
NVTX_TAKEN = "taken"


# The columns of an evidence table. analysis/verdicts/evidence.py says what they mean.
class EvidenceColumn:
    CALLS = 0
    WEIGHT_NS = 1
    HOST_NS = 2
    DEVICE_NS = 3
    QUEUED_NS = 4
    HIDDEN_NS = 5
    UNREPORTED_NS = 6
    TRACKING = 7
    WATCHED_NS = 8  # only version 0.2.0 and earlier wrote this column and the next four
    SEEN_NS = 9
    BUSY_NS = 10
    STALLED_NS = 11
    SAMPLES = 12
    CHOSEN = 13
    VARIANCE = 14


# The columns of the process's one table, number 0. Times count from the start of its wall time.
class Process:
    COVERED_NS = 0  # time inside any region, before the stretch now under way
    COVERED_SINCE_NS = 1  # when that stretch began, plus one; 0 if there is none
    LATEST_NS = 2  # the latest exit


# Modes auto and exact ---------------------------------------------------------------------------


# What a call's time went on. attribution/activity_stats.c decides.
class Bound:
    ASYNC = 0
    BACKLOG = 1
    TRANSFER = 2
    LAUNCH = 3
    HOST = 4
    DEVICE = 5
    UNCLASSIFIED = 6  # it was suspended, or inside a call of its own region
    COUNT = 7


# A region's activity table for each Bound.
LATER_ACTIVITY_TABLES = [0, 1, 2, 3, 4, 5, 6]
FIRST_ACTIVITY_TABLES = [7, 8, 9, 10, 11, 12, 13]
ACTIVITY_TABLES = 14


# The process's activity tables.
class Account:
    OUTSIDE = 0  # work launched outside all regions
    UNCLAIMED = 1  # work launched in a call that was not followed, or by nobody known
    ALL = 2  # its span is from the first GPU work to the last; 0 in older files
    COUNT = 3


# What a ranking ranks.
class Ranked:
    KERNELS = 0  # by the number of their name; 0 for all beyond the limit on names
    WAITED = 1  # the regions whose work was waited for, by owner
    COUNT = 2


# The series of each ranking.
LATER_RANKINGS = [0, 1]
FIRST_RANKINGS = [2, 3]
RANKINGS = 4

# In the place of an owner, for work that no region launched.
WAITED_OUTSIDE, WAITED_UNKNOWN = 0, 2147483647


# The columns of an activity table. analysis/activity.py says what they mean.
class ActivityColumn:
    CALLS = 0
    WEIGHT_NS = 1
    HOST_NS = 2
    SPAN_NS = 3
    BUSY_NS = 4
    READY_NS = 5
    HIDDEN_NS = 6
    UNREPORTED_NS = 7
    IDLE_NS = 8
    LAUNCHES = 9
    KERNEL_NS = 10
    MEMSET_NS = 11
    OTHER_STREAM_NS = 12
    TRANSFER_NS = 13
    LAUNCH_CALLS = 14
    OVERHEAD_NS = 15
    LAUNCHING_NS = 16
    BLOCKED_NS = 17
    WAITS = 18
    WAIT_NS = 19
    BACKLOG_NS = 20
    ALLOCATIONS = 21
    ALLOCATION_NS = 22
    LOADING_NS = 23
    FLOPS = 24
    FLOPS_KERNEL_NS = 25
    BYTES = 26
    BYTES_KERNEL_NS = 27
    DROPPED = 28
    ESTIMATED = 29
    GRAPHS = 30
    # 31 to 51 are the ROUTE_COLUMNS.
    GRAPH_NS = 52
    HELPER_NS = 53
    UNOWNED_NS = 54
    CONTENDED_NS = 55
    GPU_IDLE_NS = 56
    WATCHED_NS = 57
    STAGING_NS = 58
    OVERLAPPED_NS = 59


ACTIVITY_PARTS, ACTIVITY_COLUMNS = 2, 62


# Where a copy goes.
class Route:
    PAGEABLE_UP = 0
    PINNED_UP = 1
    PAGEABLE_DOWN = 2
    PINNED_DOWN = 3
    ON_DEVICE = 4
    PEER = 5
    ON_HOST = 6
    COUNT = 7


# The first of each Route's three activity columns: its copies, their bytes and their time.
ROUTE_COLUMNS = [31, 34, 37, 40, 43, 46, 49]

# Source lines -----------------------------------------------------------------------------------


class LineKind:
    WAIT = 0
    TO_DEVICE = 1
    TO_HOST = 2
    ALLOCATE = 3  # or free
    OTHER = 4  # the row of SpecialSource.REST, which has every kind


class SpecialSource:
    UNKNOWN = 0  # the thread ran no code of the program's
    REST = 8191  # the lines for which there was no room


# A region has the first two. The process has LATER for the lines outside all regions, and ALL.
class LineSeries:
    LATER = 0
    FIRST = 1
    ALL = 2
    COUNT = 3


# The columns of a LineEntry. analysis/lines.py says what they mean.
class LineColumn:
    CALLS = 0
    HOST_NS = 1
    WAIT_NS = 2
    BYTES = 3
    PAGEABLE_BYTES = 4
    COPY_NS = 5
    STAGING_NS = 6
    HASHED_BYTES = 7
    JUDGED_BYTES = 8
    REPEATED_BYTES = 9
    RETURNED_BYTES = 10
    MATCHES = 11
    OVERLAPS = 12
    OVERLAP_NS = 13
    ESTIMATED = 14


# Slow calls -------------------------------------------------------------------------------------


# What holds a thread up. They can overlap: a compiler may collect garbage, or leave the CPU.
class Pause:
    GC = 0
    COMPILE = 1
    ALLOCATION = 2
    GPU_WAIT = 3
    LAUNCH = 4  # a launch that took long, as it does when the queue is full
    UNKNOWN = 5  # a long launch that may have loaded its kernel
    OFF_CPU = 6
    HASHING = 7  # ours, of its copies


# How much is known of a slow call's pauses.
class Known:
    NOTHING = 0
    WITHOUT_CUDA = 1  # CUDA was in use, and its calls were not heard
    ALL = 2
    FOR_THREAD = 3  # all, but other tasks ran on its thread meanwhile


# The profile ------------------------------------------------------------------------------------


# What a sample found its thread doing. data/causes.py joins this with what the frames tell.
class Doing:
    RUNNING = 0
    NO_CORE = 1  # ready to run
    GIL = 2
    BLOCKED = 3  # in any system call but a futex
    LOCKED = 4  # in a futex
    UNEXPLAINED = 5  # not running, and the system did not say why
    COLLECTING = 6
    FORKING = 7
    PLANNING = 8
    LAUNCHING = 9
    WAITING = 10  # these three are in a CUDA call, which the listener measures too
    COPYING = 11
    ALLOCATING = 12
    FIRST_WAIT = 13  # the first time that it is asleep for long after it has forked
    KERNEL = 14  # no sample, but GPU work that was launched
    NOT_SAMPLED = 15  # readers add this row, for the rest of the main thread's wall time
    LOADING = 16  # only in spans: a CUDA call sets up a context, a kernel or a graph
    HASHING = 17  # likewise: the recorder hashes a copy
    COUNT = 18


# The comments say what a span's `place` is.
class SpanKind:
    CALL = 0  # the owner
    SAMPLE = 1  # the stack
    CUDA_CALL = 2  # the source line
    KERNEL = 3  # the stack that launched it. From here on, spans are on a GPU
    GRAPH = 4  # likewise; a whole replay
    MEMSET = 5  # likewise
    COPY = 6  # the source line
    UNKNOWN = 7  # none: there may have been work whose times are not known
    COUNT = 8


# Whose code a file is. recording/code_owners.py has the rules.
class Code:
    USERS = 0
    INSTALLED = 1
    ARRAY_LIBRARY = 2
    PLUMBING = 3

"""The live store's layout, which recording/native/layout.h mirrors.

A store is a run of 256-byte, little-endian cells. The first holds `HEADER`. Each other starts
with `CELL_HEADER` and says on its own what it is, so cells are only ever appended and then updated
in place. Readers skip kinds, series and columns that they do not know; numbers here may be added,
never changed.
"""

import struct

MAGIC = b"FHTRLIVE"
VERSION = 1
HEADER = MAGIC + struct.pack("<I", VERSION)

CELL_BYTES = 256
CHUNK_CELLS = 1024
CELL_HEADER = struct.Struct("<IHBB")  # owner, part, series, kind
PAYLOAD_BYTES = CELL_BYTES - CELL_HEADER.size
NARROW_COUNTS = PAYLOAD_BYTES // 2
WORDS = PAYLOAD_BYTES // 8
PROCESS = 0  # the owner of what belongs to no region

# HdrHistogram's buckets at three significant digits, for nanoseconds below 2**63.
HALF_BUCKET_BITS = 10
BUCKETS = 54 << HALF_BUCKET_BITS
GREATEST_NS = 2**63 - 1

# Time windows: see timeline.py. They are at least 17 ms wide, and the recent ones at most 8.6 s.
FINEST_LEVEL, RECENT_LEVEL = 24, 33
OLDER_WINDOWS, RECENT_WINDOWS = 24, 8
LEVEL_MASK = 63  # a window's key is its start plus its level
COARSE_BITS = 3  # eight buckets for each factor of two
WINDOW_COUNTS = 56

# Single calls: see journal.py. The host side keeps these many, and so does the device side.
LATEST_CALLS, SLOWEST_CALLS = 2048, 8
CALL_RECORD = struct.Struct("<IHBBQ5q")
CALLS_A_CELL = 4

# Mode exact. An activity table has the columns of analysis.activity.Seen and, from column WORDS
# on, the count, bytes and time of the copies on each of these routes.
ACTIVITY_COLUMNS = 2 * WORDS
ACTIVITY_AMOUNTS = [24, 26]  # the columns of flops and bytes_moved, as the user gave them
ROUTES = (
    ("to_device", "pageable"),
    ("to_device", "pinned"),
    ("to_host", "pageable"),
    ("to_host", "pinned"),
    ("on_device", None),
    ("between_devices", None),
    ("on_host", None),
)
RANKED_A_CELL = 10


def bucket_of(value_ns: int, bits: int = HALF_BUCKET_BITS) -> int:
    shift = max(0, value_ns.bit_length() - bits - 1)
    return (shift << bits) + (value_ns >> shift)


def bucket_range(bucket: int) -> tuple[int, int]:
    """The least and the greatest value in a bucket."""
    shift = max(0, (bucket >> HALF_BUCKET_BITS) - 1)
    least = (bucket - (shift << HALF_BUCKET_BITS)) << shift
    return least, least + (1 << shift) - 1


class Grid:
    """The windows for calls from `first_ns` to `last_ns`, at `level` or above."""

    def __init__(self, first_ns: int, last_ns: int, level: int = FINEST_LEVEL) -> None:
        while (last_ns >> level) - (first_ns >> level) >= OLDER_WINDOWS:
            level += 1
        self._first_ns, self._last_ns, self.level = first_ns, last_ns, level
        self.recent_ns = (last_ns >> RECENT_LEVEL) - RECENT_WINDOWS + 1 << RECENT_LEVEL

    def key_at(self, at_ns: int) -> int:
        level = min(self.level, RECENT_LEVEL) if at_ns >= self.recent_ns else self.level
        return at_ns >> level << level | level

    def holds(self, at_ns: int) -> bool:
        step = min(self.level, RECENT_LEVEL)
        return self._first_ns <= at_ns and at_ns >> step <= self._last_ns >> step

    def reaching(self, at_ns: int) -> "Grid":
        return Grid(min(at_ns, self._first_ns), max(at_ns, self._last_ns), self.level)


class Kind:
    TEXT = 1  # a piece of the JSON that describes the owner; part 0 starts a newer version
    SUMS = 2  # one of the owner's tables, as doubles; `series` says which
    SUMMARY = 3  # a histogram's total (low word, high word), inverted minimum and maximum
    NARROW = 4  # 16-bit counts of the buckets from part × NARROW_COUNTS on
    WIDE = 5  # 64-bit counts to add to those, from part × WORDS on
    # A window's key (0: the cell is spare), count and total (a double), then 32-bit counts of the
    # coarse buckets from part × WINDOW_COUNTS on. Those stop at their greatest value.
    WINDOW = 6
    CALLS = 7  # CALL_RECORDs: an owner (0: no call), then the fields of journal.MEASURED
    ACTIVITY = 8  # an activity table's columns from part × WORDS on; `series` says which table
    RANKING = 9  # entries of a 64-bit number, a count and nanoseconds; `series` is a Ranked
    NAME = 10  # a 32-bit number, and the next piece of the kernel's name that has it


class Series:
    """A region's histograms."""

    HOST, DEVICE, QUEUED, READY, CORRECTED = range(5)


class Cost:
    """The process's histograms: the recorder's own time for a call."""

    HOST_ONLY, WITH_DEVICE = range(2)


class Class:
    """How a call with device time behaved."""

    ASYNC = 0  # it returned well before its GPU work ended
    BACKLOG = 1  # it left as the queue before it drained
    BEHIND = 2  # mostly queued, but it stayed on: backlog only if the GPU then worked for it
    REST = 3
    SHARED = 4  # another thread's or task's region was on its stream
    UNPLACED = 5  # it has a device time, but no queued or ready time
    COUNT = 6


class Table:
    """A region's tables."""

    CALLS = 0
    READBACK = 1
    EPOCH_CALLS = 2  # column k counts calls 2**k to 2**(k+1) - 1,
    EPOCH_LOGS = 3  # and sums log2(host_ns + 1) over them
    EVIDENCE = 4  # plus a Class
    FIRST_EVIDENCE = EVIDENCE + Class.COUNT  # the same, for the first call alone
    COUNT = FIRST_EVIDENCE + Class.COUNT


class Calls:
    """The columns of Table.CALLS."""

    ERRORS, WARMUP, OPEN = range(3)
    FIRST, FIRST_NS = 3, 4  # how many first calls (one a process), and their host time
    SELF_NS = 5
    OVERLAPPED = 6  # calls whose children overlapped, and so have no self time
    OUTERMOST_NS = 7  # host time without the inner calls of a recursion, with warm-up
    SYNCED = 8
    DECLARED = 9  # calls given a device, a stream or an amount of work
    NO_DEVICE, CAPTURE, SAMPLED_OUT, OVERFLOW, DEVICE_ERROR = range(10, 15)
    FLOPS, FLOPS_NS, BYTES, BYTES_NS = range(15, 19)  # of calls with no device
    APART = 19  # calls that were not on their parent's stream


class Readback:
    """The columns of Table.RESOLVED."""

    DEVICE_ERROR = 0
    FLOPS, FLOPS_DELIVERED_NS, FLOPS_DEVICE_NS = range(1, 4)
    BYTES, BYTES_DELIVERED_NS, BYTES_DEVICE_NS = range(4, 7)


class Column:
    """The columns of an evidence table. analysis/evidence.py says what they mean."""

    CALLS, WEIGHT_NS, HOST_NS, DEVICE_NS, QUEUED_NS, HIDDEN_NS, UNREPORTED_NS, TRACKING = range(8)
    WATCHED_NS, SEEN_NS, BUSY_NS, STALLED_NS, SAMPLES, CHOSEN, VARIANCE = range(8, 15)


class Bound:
    """A region's activity tables: how a call behaved. Its first call has COUNT more."""

    ASYNC, BACKLOG, TRANSFER, LAUNCH, HOST, DEVICE = range(6)
    UNCLASSIFIED = 6  # it was suspended, or inside a call of its own region
    COUNT = 7


class Account:
    """The process's activity tables."""

    OUTSIDE = 0  # what was launched outside all regions
    UNCLAIMED = 1  # in a call that was not looked into, or by nobody known
    ALL = 2


class Ranked:
    """A region's rankings. Its first call has COUNT more."""

    KERNELS = 0  # by the number of their name; 0 for those beyond the limit on names
    WAITED = 1  # the regions whose work was waited for, by owner
    COUNT = 2


class Process:
    """The columns of the process's table 0. Times count from the start of its wall time."""

    COVERED_NS = 0  # time inside at least one region, up to the stretch now under way
    COVERED_SINCE_NS = 1  # when that stretch began, plus one; 0 if there is none
    LATEST_NS = 2  # the latest exit

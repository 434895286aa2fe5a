"""The defaults and limits that recording depends on, with their reasons. C gets them too."""

# Settings ---------------------------------------------------------------------------------------

# Two clocks diverge when one reads this many times the other: beyond any noise, and the point
# where more than half of the time is misread.
DEFAULT_RATIO = 2.0
# Launching a kernel and seeing it end take 10 to 30 µs, so smaller differences mean nothing.
DEFAULT_GAP_MS = 0.05
# The share of wall time that every="auto" may take: less than runs differ by anyway.
DEFAULT_BUDGET = 0.01

# every="auto" -----------------------------------------------------------------------------------

# Host time is recorded for every call. If host timing alone uses up the budget, device timing
# still gets this share of the budget.
LEAST_BUDGET_SHARE = 0.1
# A region's call rate is averaged over about this long: enough to span many iterations of a loop,
# but not a whole phase of a program.
RATE_MEMORY_NS = 2e9
# The GPU time that a pair of events takes.
EVENT_PAIR_NS = 3400.0
# This many of a region's first calls always get device time: enough for a verdict.
FIRST_TIMED_CALLS = 10

# Classifying one call ---------------------------------------------------------------------------

# A call that waited for the stream's earlier work returns within DRAIN_GAPS * gap + DRAIN_SHARE *
# host of the end of that work, which allows for waking up and copying a result. With a wider
# margin, CPU work that happens to end just after the GPU's would be taken for a wait.
DRAIN_GAPS = 2.0
DRAIN_SHARE = 0.05
# A launch that takes longer was loading its kernel, or waiting.
LONGEST_LAUNCH_NS = 40e3
# A wait for earlier work makes a call a backlog from this share of its host time on, if CPU work
# is all that the call does besides.
BACKLOG_SHARE = 0.1
# The time from one launch to the next counts as launching up to this much. A framework takes 5 to
# 100 µs to dispatch an operation; more is the program's own work.
LAUNCH_GAP_NS = 150e3
# With fewer launches than this in a call, there is little to batch.
MANY_LAUNCHES = 8

# Lines ------------------------------------------------------------------------------------------

# One needless upload, or one lost overlap, may be set-up. From this many on it is a habit.
LEAST_MATCHES = 2

# Slow calls -------------------------------------------------------------------------------------

# A call is a stall if it takes this many times as long as the typical one, which jitter does not,
STALL_RATIO = 4.0
# and this much longer, which is more than the scheduler takes from a call in passing.
STALL_NS = 2e6
# If more calls than this share are that slow, they are a second kind of typical call.
STALL_SHARE = 0.1
# A shorter call gets no cause, because reading the CPU time would cost it more than 0.2%.
EXPLAINED_CALL_NS = 200e3

# The profile ------------------------------------------------------------------------------------

# The shortest mean pause between samples. In 5 s, a line's share is then good to about a point.
SAMPLE_PERIOD_NS = 3e6

# A shorter call is in no timeline: it would be too narrow to see, and keeping it would slow it.
LEAST_SPAN_NS = 5000
# Of more threads, only the newest are sampled.
MOST_SAMPLED_THREADS = 4096

# Limits -----------------------------------------------------------------------------------------

# Beyond these limits, names are being built in a loop. Further regions are counted as one.
MOST_REGIONS = 10000
GREATEST_DEPTH = 64
LONGEST_NAME = 1000
OVERFLOW_NAME = "(other regions)"
# A region keeps this many source lines, and so does the run. The others are summed in one row.
MOST_LINES = 64
# How many runs the default output directory keeps.
KEPT_RUNS = 20
# A killed run that its output directory will not take stays on its machine for this long.
UNCOPIED_STORE_S = 3600
# A store is copied to the output directory this often, and a first call waits this long for that
# directory.
COPY_PERIOD_S = 2
FIRST_COPY_PATIENCE_NS = 50e6
# A fork waits this long for our threads to end, because Python warns of a fork beside any thread.
FORK_PATIENCE_NS = 1e9
# A BLAS routine gets a key for this many shapes, and then for this many rounded ones.
EXACT_SHAPES = 32
ROUNDED_SHAPES = 96
# The longest that `dump` and exit wait for the GPU.
EXIT_WAIT_S = 5.0

# NVTX ranges. So many names may differ only in their numbers: enough for a model's layers, while
# steps with layers in them stay within MOST_REGIONS.
MOST_NUMBERED_NAMES = 32
MOST_PUSHED_RANGES = 256  # open on one thread, in one domain
MOST_STARTED_RANGES = 4096  # open in a process

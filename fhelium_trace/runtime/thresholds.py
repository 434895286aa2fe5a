"""The numbers that a verdict, a note or a limit depends on, with their reasons.

Those that the native recorder needs too are in core_thresholds.py.
"""

from .core_thresholds import *  # noqa: F403

# Verdicts ---------------------------------------------------------------------------------------

# GPU work is a sign of an offload from this share of the host's time on.
SEEN_WORK_SHARE = 0.02
# Children explain a sign of an offload, or a finding, when they hold this much of it.
EXPLAINED_SHARE = 0.5
# Calls on a shared stream give no evidence. The others speak for a region if they hold this much.
LEAST_EVIDENCE_SHARE = 0.1
# A reason speaks of a region without qualification when it is true of this many of its calls.
TYPICAL_SHARE = 0.9
# Under a parent this busy, async and backlog children are symptoms of one thing.
SATURATED_SHARE = 0.9
# The GPU stands idle through a region if it does for this share of the region's time,
IDLE_THROUGH_SHARE = 0.8
# and that is a finding from this share of the run after the GPU's first work.
IDLE_RUN_SHARE = 0.2
# With `every`, a verdict needs a margin of this many standard errors: seven calls that all agree.
SAMPLING_Z = 2.5
# Some calls speak for all only if their number, scaled up, or their mean host time is this near
# the truth. Mode exact alone can make launching take half as long again.
ALIKE_RATIO = 2.0
# Advice names a part of the host's time only if it is this much of what could be saved.
NAMED_PART_SHARE = 0.25
# Below this size, a copy takes about as long as an empty one.
SMALL_COPY_BYTES = 64 * 1024
# With this share of its busy time in NCCL's kernels, a region may be limited by a peer.
NCCL_SHARE = 0.25
# A rank this much slower than the median one is beyond the spread of healthy machines,
STRAGGLER_RATIO = 1.25
# and is worth naming if that costs this share of the run.
STRAGGLER_SHARE = 0.01

# Stored busy samples ----------------------------------------------------------------------------

# The samples that version 0.2.0 and earlier stored give a busy share if they saw this much of the
# time, and are this many.
LEAST_COVERAGE, LEAST_SAMPLES = 0.5, 4
# A verdict must hold throughout that share's 95% interval.
CONFIDENCE_Z = 1.96
# If they found the stream in use for less than this share of the time, the work was the CPU's, or
# on another stream, where it may outlast the call.
IN_USE_SHARE = 0.1
# Its rate is then stated only if a CPU could reach it: in TFLOP/s and GB/s.
CPU_TFLOPS, CPU_GBPS = 10.0, 500.0

# Findings and slow calls ------------------------------------------------------------------------

# A smaller share of the steady time is not worth a change of code, and neither is less time. What
# has no saving needs a greater share.
LEAST_GAIN_SHARE, LEAST_STAKE_SHARE = 0.02, 0.05
LEAST_SAVING_NS = 1e6
# Less time is under ten samples, which chance can give to any line.
LEAST_SAMPLED_MS = 30.0
# Nothing repeats in a run with less steady time than this, and no region with FEW_CALLS calls.
LEAST_REPEATING_MS = 10.0
# Those who fill a queue are the limit if the main thread waits on it for this share of its time.
STARVED_SHARE = 0.1
# A line with this share of a loop's time is the fault, and not the loop.
LEADING_LINE_SHARE = 2 / 3
# Moving a wait is the finding if that gains this share of what dropping the work after it would.
RIVAL_SHARE = 0.8
# The GPU is the limit if no change on the host gains this share of the steady time. A line's
# kernels must also take this many times that gain, as halving them is what one can hope for.
HOST_BOUND_SHARE, KERNEL_RATIO = 0.25, 2.0
# Downloads and uploads are a detour through the host if their bytes are within this factor.
DETOUR_RATIO = 2.5
# A finding names the lines that hold this share of what it is about.
NAMED_LINE_SHARE = 0.05
# From this size on, a pinned copy shows the rate of the bus.
FULL_RATE_BYTES = 1 << 20
# Otherwise that rate is taken from the GPU's PCIe link: by generation, with 16 lanes, about four
# fifths of the nominal rate.
PCIE_GBPS = {1: 3.0, 2: 6.0, 3: 12.0, 4: 24.0, 5: 50.0, 6: 100.0}
# A run that lacks the link has it guessed from the compute capability: PCIe 5, 4 and 3.
PINNED_GBPS = ((9, 50.0), (8, 24.0), (0, 12.0))
# A call within this share of the typical one has no excess to explain.
JITTER_SHARE = 0.1
# Stalls are a finding from this share of a region's time, and from more than a busy machine takes
# from a program in one turn.
STALLED_SHARE = 0.05
LEAST_STALLED_NS = 10e6

# Notes ------------------------------------------------------------------------------------------

# Fewer calls than this have no percentile above the median worth reading.
FEW_CALLS = 10
# A first call, or a 99th percentile, this many times the median is not ordinary jitter,
OUTLIER_RATIO = 5.0
# though a first call must also cost enough to notice,
COLD_START_NS = 1e6
# and a 99th percentile needs enough calls not to be the first call.
TAIL_CALLS = 100
# Early and late calls have drifted when their geometric means differ by this factor, on this many
# calls a side, and by this many standard errors. That is strict because calls are not independent.
DRIFT_RATIO = 1.25
DRIFT_CALLS = 30
DRIFT_Z = 5.0
# Work on other streams, or from other threads, is worth a note from this share of the busy time on.
OTHER_STREAM_SHARE = 0.1
# A region under this many times the recorder's own cost is changed by being timed.
OVERHEAD_RATIO = 10.0

# Repeated siblings ------------------------------------------------------------------------------

# Fewer numbered siblings are often different things, as conv1 to conv3 are, and take little room.
LEAST_SIBLINGS = 4
# Siblings that would fold into more rows than this have only their names in common.
MOST_SIBLING_ROWS = 4
# A sibling keeps a row of its own if its median call is this far from theirs, beyond what a cold
# cache does to a short call,
UNLIKE_MEDIAN_RATIO, UNLIKE_MEDIAN_NS = 1.5, 20_000
# or if its total time is, by this share of the run too. One interruption can double a small total.
UNLIKE_TOTAL_RATIO, UNLIKE_TOTAL_SHARE = 2.0, 0.01

# Comparing runs ---------------------------------------------------------------------------------

# The chance that any of a clock's intervals misses, shared out among the regions and the wall time.
# Half is on either side, so that a gate, which looks at one, has the usual 5%.
COMPARISON_RISK = 0.1
# Faster or slower needs the whole interval beyond this, which clocks and code layout alone can do.
CHANGE_SHARE = 0.01
# Equivalent needs it all within this, unless the user has said what slowdown matters.
EQUIVALENT_SHARE = 0.05
# Ready time that is this much above the device span says more of earlier work than of the region.
QUEUED_SHARE = 0.25
# Runs whose calls differ by this factor have not done the same work, or not in the same pieces.
CALLS_RATIO = 1.1
# Within one run, windows are judged in this many batches: more would be less independent,
MOST_BATCHES = 6
# and fewer say next to nothing of their spread.
LEAST_BATCHES = 3
# One run cannot show how runs differ, but they seldom differ by this factor. The wall time or a
# total needs no interval to be slower if it has grown by as much,
PLAIN_RATIO = 2.0
# and by this share of the wall time, and by more than a busy machine keeps a thread from its core.
PLAIN_WALL_SHARE, PLAIN_NS = 0.05, 20e6
# A mean call's interval from one run a side lacks the noise between runs, so it must be above this.
ONE_RUN_RATIO = 1.25

# The profile ------------------------------------------------------------------------------------

# A phase of a program repeats if this share of its time is in stacks that it has come back to.
RECURRING_SHARE = 0.5
# A phase only prepares a later one that is more like a main loop, if that takes this share of its
# time. A shorter one may be a final evaluation. A trial of a loop does at most this share of the
# loop's work.
MAIN_LOOP_SHARE = 0.2
# Warming up begins within this share of a phase, and takes more samples than chance would give.
WARM_UP_SHARE = 0.1
LEAST_WARM_UP_NS = 30e6
# It has stopped if it has been absent for this many times as long as in all its earlier pauses.
STOPPED_RATIO = 2
# A row with this many times as much time as lies between its first and last samples is of several
# threads.
ONE_THREAD_RATIO = 1.1
# The header says that waits have no reason from this share of the wall time on. A thread
# that is just ending has none to give either.
UNEXPLAINED_SHARE = 0.01
# The listener has missed calls, as it does one that is still under way, if the samples in CUDA
# calls come to this many times its figure, and this much more. Chance gives less.
UNHEARD_RATIO = 1.25
UNHEARD_NS = 50e6

# Limits -----------------------------------------------------------------------------------------

# A run's ended workers are folded into one entry when there are more than this many.
KEPT_WORKERS = 64
# Of the forked workers that enter no region, one in this many does that folding.
FORKS_A_TIDYING = 16
# Saving waits this long for another process to finish folding, and so does a first call that folds.
TURN_PATIENCE_S = 20
# How many of a region's kernels, and of the regions that it waited for, are listed.
TOP_KERNELS = 10
# The report at exit fits a tall terminal, with a line left for the prompt.
EXIT_REPORT_LINES = 49

# `run --deep` -----------------------------------------------------------------------------------

# A function is tiny if this many calls in a row take less than TINY_CALL_NS on average, and come
# less than TINY_GAP_NS apart. One that launches a long kernel is short too, but is called rarely.
TINY_CALLS = 500
TINY_CALL_NS = 50_000
TINY_GAP_NS = 1_000_000
# It then goes untimed for this long, and longer for each tiny function, before it gets a few calls.
TINY_REST_S, TINY_REST_EACH_S = 0.02, 0.004
TINY_AGAIN_CALLS = 4

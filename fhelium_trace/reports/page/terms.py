"""What the page's own words mean. The columns' meanings are in reports/columns.py."""

from ...data.layout import Series
from ..columns import CLOCK_LABELS, CLOCK_MEANINGS

_VERDICTS = {
    "async": "The host returns well before its GPU work ends, so a wall clock reads too little.",
    "backlog": "The host waits for GPU work from before the region, so a wall clock blames the"
    " wrong code.",
    "transfer-bound": "Copies to, from or between devices take most of the time.",
    "launch-bound": "The GPU is mostly idle while the host launches many small kernels.",
    "host-bound": "The host takes much longer than the GPU works for it.",
    "device-bound": "The GPU is busy for most of the host time, so the two clocks agree.",
    "host-only": "No device was timed.",
    "undetermined": "There is too little evidence for a verdict.",
    "mixed": "The region's keys have different verdicts.",
}
_KINDS = {
    "round-trip": "Downloaded bytes are uploaded again unchanged.",
    "repeated-upload": "A line uploads bytes that it has uploaded before.",
    "lost-overlap": "The host waits for the GPU before work that it could have done meanwhile.",
    "gpu-limited": "The host waits for kernels, so only faster kernels shorten the run.",
    "communication": "The host waits for NCCL's kernels.",
    "straggler": "One rank is much slower than the others.",
    "stalls": "A few slow calls hold much of a region's time.",
    "gpu-idle": "The GPU has no work for most of a long region.",
}
_CAUSES = {
    "cpu": "The thread was computing, or spinning.",
    "off-cpu": "The thread slept, or waited for a file, a socket, a lock or another process.",
    "gil": "The thread was ready to run, but another held Python's interpreter lock.",
    "no-core": "The thread was ready to run, but waited for a core.",
    "gc": "Python was collecting garbage.",
    "import": "The thread was importing a module.",
    "compile": "The thread was in the compiler of torch, JAX, Triton, Numba or CuPy.",
    "planning": "A library such as cuDNN or cuFFT was planning or tuning for a new shape.",
    "process-start": "The thread was starting or ending workers, or awaited their first result.",
    "launching": "The thread was queueing GPU work.",
    "copy": "The thread was copying between the host and the GPU.",
    "allocation": "The thread was allocating or freeing memory through CUDA.",
    "gpu-wait": "The thread was waiting for the GPU to finish earlier work.",
    "kernel": "The GPU was running kernels that this line had launched.",
    "not sampled": "No sample shows what the thread did, as before the sampling began.",
}
_TIMES = {
    "set-up": "What a longer run would not do more of, such as imports and first calls.",
    "steady work": "The work that repeats.",
    "the host alone": "The GPU has no work.",
    "both": "The host works while the GPU works.",
    "the GPU alone": "The GPU computes or copies while the host waits.",
    "host time": "The thread's wall time, whether it worked or waited.",
    "share": "The host time, of the run's wall time.",
    "GPU idle time": "The part of the host time in which the GPU had no work.",
    "kernel time": "The GPU time of the launched kernels in the whole run, with its set-up. It is"
    " divided among the lines by a sample of the launches.",
    "copied": "The bytes copied between the host and the GPU.",
    "to save": "What the change would take off the whole run.",
    "at stake": "Time that is misread or wasted. A change may save less.",
    "flagged": "The region has a finding, or a ! because its host time and device time diverge.",
    "idle": "The region gave the GPU no work.",
    CLOCK_LABELS["host"]: CLOCK_MEANINGS[Series.HOST],
    CLOCK_LABELS["device"]: f"{CLOCK_MEANINGS[Series.DEVICE]} It includes the GPU's idle gaps.",
    CLOCK_LABELS["queued"]: "From a call's entry until its device span began.",
    CLOCK_LABELS["ready"]: "From a call's entry until its device span ended.",
    CLOCK_LABELS["host_corrected"]: "Host time, with the calls added that a stall kept from"
    " starting on time.",
    "p50": "Half of the calls took at most this long.",
    "p90": "90% of the calls took at most this long.",
    "p99": "99% of the calls took at most this long.",
    "p99.9": "99.9% of the calls took at most this long.",
    "slow call": "The call's number in its process, from 0. It is not kept for a call that was"
    " slow only on the GPU.",
    "at": "When the call began, from the start of the run.",
}
TERMS = _VERDICTS | _KINDS | _CAUSES | _TIMES

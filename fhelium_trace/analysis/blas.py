"""Which regions are hooked BLAS, LAPACK and cuBLAS calls, and what a report says of them."""

from collections import defaultdict

from ..data.identities import RegionId
from ..data.layout import BACKWARD_CUBLAS_MODULE, BLAS_MODULE, CUBLAS_MODULE, Series
from ..data.model import RegionData, RunData
from ..data.run_times import elapsed_ns, main_processes
from .overflow import overflow_of
from .profile import ProfileAnalysis

_UNSEEN = "A BLAS that is linked statically cannot be seen"
NO_BLAS_SEEN = f"No BLAS, LAPACK or cuBLAS call was seen. {_UNSEEN}; `ldd` lists the shared ones."
_WITHOUT_WORK = ("workspace query", "invalid arguments")
_WORTH_ADVICE = 0.1  # of the run's time


def is_cublas(identity: RegionId) -> bool:
    return identity.path[-1].module in (CUBLAS_MODULE, BACKWARD_CUBLAS_MODULE)


def is_routine(identity: RegionId) -> bool:
    return is_cublas(identity) or identity.path[-1].module == BLAS_MODULE


def backward_caller(run: RunData) -> RegionId | None:
    """The region that spends most time in torch's backward()."""
    times: dict[RegionId | None, float] = defaultdict(float)
    frames, stacks, rows = run.profile
    for row, sums in rows.items():
        is_callers = row.region is None or not is_cublas(row.region)
        if is_callers and "/torch/autograd/" in frames[stacks[row.stack][1]].source.file:
            times[row.region] += sums.ns
    return max(times, key=times.__getitem__, default=None)


def on_cpu(run: RunData) -> dict[RegionId, RegionData]:
    return {
        identity: region
        for identity, region in run.regions.items()
        if identity.path[-1].module == BLAS_MODULE
        and identity.key not in _WITHOUT_WORK
        and region.count(Series.HOST)
    }


def importing_ns(run: RunData, profiler: ProfileAnalysis) -> float:
    """The time in which the main thread imported, as set-up."""
    shares = profiler.shares
    ns = sum(x.sums.setup_ns for x in shares if x.thread == "main" and x.cause == "import")
    return ns / max(1, len(main_processes(run.processes)))


def is_hooked(run: RunData) -> bool:
    return any(process.get("blas") for process in run.processes)


def blas_remark(run: RunData, profiler: ProfileAnalysis) -> str | None:
    """What a report says of the hooks, if they were on."""
    if not (regions := on_cpu(run)) and not any(map(is_cublas, run.regions)):
        return NO_BLAS_SEEN if is_hooked(run) and not overflow_of(run) else None
    cpu_ns = sum(each.total_ns(Series.HOST) for each in regions.values())
    if not cpu_ns or cpu_ns <= _WORTH_ADVICE * (
        elapsed_ns(run.processes) - importing_ns(run, profiler)
    ):
        return None
    return "`fhelium-trace advise` says whether offloading these BLAS calls would pay."

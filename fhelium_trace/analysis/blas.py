"""Which regions are hooked BLAS, LAPACK and cuBLAS calls, and what a report says of them."""

from ..data.identities import RegionId
from ..data.layout import BLAS_MODULE, CUBLAS_MODULE, Series
from ..data.model import RegionData, RunData
from ..data.run_times import elapsed_ms, span_of_run_ns
from .overflow import overflow_of

_UNSEEN = "A BLAS that is linked statically cannot be seen"
NO_BLAS_SEEN = f"No BLAS, LAPACK or cuBLAS call was seen. {_UNSEEN}; `ldd` lists the shared ones."
_WITHOUT_WORK = ("workspace query", "invalid arguments")
_WORTH_ADVICE = 0.1  # of the run's time


def is_cublas(identity: RegionId) -> bool:
    return identity.path[-1].module == CUBLAS_MODULE


def on_cpu(run: RunData) -> dict[RegionId, RegionData]:
    return {
        identity: region
        for identity, region in run.regions.items()
        if identity.path[-1].module == BLAS_MODULE
        and identity.key not in _WITHOUT_WORK
        and region.count(Series.HOST)
    }


def elapsed_ns(run: RunData) -> float:
    """The time during which any of the processes ran."""
    spans = sorted((span_of_run_ns([each])[0], elapsed_ms(each) * 1e6) for each in run.processes)
    total = reached = 0.0
    for start_ns, ns in spans:
        start = start_ns - spans[0][0]  # a float could not hold the time from 1970 exactly
        total += max(0, start + ns - max(start, reached))
        reached = max(reached, start + ns)
    return total


def is_hooked(run: RunData) -> bool:
    return any(process.get("blas") for process in run.processes)


def blas_remark(run: RunData) -> str | None:
    """What a report says of the hooks, if they were on."""
    if not (regions := on_cpu(run)) and not any(map(is_cublas, run.regions)):
        return NO_BLAS_SEEN if is_hooked(run) and not overflow_of(run) else None
    cpu_ns = sum(each.total_ns(Series.HOST) for each in regions.values())
    text = f"{_UNSEEN}, so its calls have no rows."
    advice = " `fhelium-trace advise` says whether offloading these calls would pay."
    return text + advice if cpu_ns > _WORTH_ADVICE * elapsed_ns(run) else text

"""Groups the critical path's pieces into faults: each is one thing to change."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ...data.layout import Code, LineKind
from ...runtime import thresholds
from ..collectives import is_nccl
from ..lines import Line
from ..profile import IN_CUDA, Place
from ..units import counted, duration
from .costs import CLAIMED, OURS, Cost, Costs, total_gain_ms, total_ms

_Key = TypeVar("_Key", bound=Hashable)
# These have the same remedy on whichever line they strike.
_OF_PROCESS = ("gc", "gil", "no-core")
# These bring other costs with them: a line that tunes also allocates, launches and waits.
_SIDE_EFFECTS = {
    "planning": ("cpu", "off-cpu", "launching", "allocation", "gpu-wait"),
    "compile": ("cpu", "off-cpu", "launching", "allocation", "import"),
    "import": ("cpu", "off-cpu"),
    "process-start": ("cpu", "off-cpu"),
    "allocation": ("cpu", "off-cpu"),
    "launching": ("cpu",),
    "copy": ("cpu",),
}


@dataclass(eq=False)
class Fault:
    cause: str
    costs: list[Cost]  # those that it explains
    gain_ms: float
    kind: str | None = None
    facts: list[str] = field(default_factory=list)  # for remedy()
    reason: str = ""  # in place of the usual one
    leading: list[Cost] = field(default_factory=list)  # on the lines to change, if not `costs`
    is_bound: bool = False  # only a part of its time can be saved
    has_saving: bool = True  # else `gain_ms` is only at stake
    alternative: "Fault | None" = None  # another way to gain some of the same time


def grouped(costs: Iterable[Cost], key: Callable[[Cost], _Key]) -> dict[_Key, list[Cost]]:
    """The greatest group first."""
    groups = defaultdict(list)
    for each in costs:
        groups[key(each)].append(each)
    return dict(sorted(groups.items(), key=lambda each: -total_ms(each[1])))


def greatest(costs: Iterable[Cost], key: Callable[[Cost], _Key]) -> tuple[_Key, list[Cost]]:
    return next(iter(grouped(costs, key).items()))


def by_place(costs: Iterable[Cost]) -> dict[Place, list[Cost]]:
    return grouped(costs, lambda each: each.place)


def steady_share(line: Line, costs: Sequence[Cost], cause: str) -> float:
    """How much of a measured line's time with that cause is on the critical path."""
    own = [x for x in costs if x.place == line.source[:2] and x.row.cause == cause]
    return total_ms(own) / (sum(row.host_ms for row in {x.row for x in own}) or 1)


def join_side_effects(costs: Costs) -> None:
    """Give a line's side effects the cause that brings them about. Between calls that follow each
    other closely, the CPU's time is part of making those calls."""
    launches = {x: sum(k.launches for k in own) for x, own in by_place(costs.kernels).items()}
    for place, own in by_place(costs.path).items():
        causes = grouped((x for x in own if x.cause not in _OF_PROCESS), lambda each: each.cause)
        calls = max([0, *(each.row.count for each in own if each.cause in IN_CUDA)])
        host_ns = 1e6 * total_ms(each for each in own if each.cause != "gpu-wait")
        is_dense = host_ns <= thresholds.LAUNCH_GAP_NS * (calls + launches.get(place, 0))
        chief = next((x for x in causes if x != "gpu-wait" and not (is_dense and x == "cpu")), None)
        chief = chief or ("launching" if is_dense and place in launches else "")
        for each in own:
            if each.cause in _SIDE_EFFECTS.get(chief, ()):
                each.gain_ms = each.ms if each.cause == "gpu-wait" else each.gain_ms
                each.cause = chief


def _of_process(costs: Costs) -> Iterator[Fault]:
    """A thread that lacks cores also spins, and one that lacks the GIL is not the one to change."""
    for (cause, _), own in grouped(costs.path, lambda x: (x.cause, x.waiter)).items():
        if cause not in _OF_PROCESS:
            continue
        fault = Fault(cause, own, total_gain_ms(own))
        if cause == "gil":
            threads = [x for x in costs.beside if x.row.thread == "other"]
            running = [
                x for x in threads if x.cause not in ("gil", "off-cpu", "gpu-wait", "no-core")
            ]
            running = [x for x in running if costs.stacks.facts[x.stack].is_users] or running
            fault.leading = running or [x for x in costs.path if x.row.cause == "cpu"]
        if cause == "no-core":
            short_ms = {place: total_ms(part) for place, part in by_place(own).items()}
            for place, part in by_place(x for x in costs.path if x.cause == "cpu").items():
                if short_ms.get(place, 0) >= thresholds.EXPLAINED_SHARE * total_ms(part):
                    for each in part:
                        each.cause = CLAIMED
                    fault.leading, fault.costs = own, fault.costs + part
        yield fault


def _inner_loop(costs: Costs, cost: Cost) -> Hashable:
    """The innermost loop around it, unless that is the thread's main loop."""
    frames = (each for each in costs.frames(cost) if each.owner == Code.USERS)
    loops = dict.fromkeys((x.source.file, first) for x in frames for first in x.loops)
    return [*loops][-1] if len(loops) > (cost.waiter is None) else None


def _plain_python(costs: Costs, inside: Sequence[Cost]) -> list[Cost]:
    """The CPU's work on lines that call next to no library's Python code."""
    return [
        each
        for own in by_place(x for x in inside if x.cause == "cpu").values()
        if total_ms(x for x in own if costs.stacks.inside(x.stack))
        < thresholds.NAMED_PART_SHARE * total_ms(own)
        for each in own
    ]


def _of_host(costs: Costs) -> Iterator[Fault]:
    """Small launches and copies are one fault for each inner loop. So is a loop of plain Python,
    unless one line stands out."""
    singles: list[Cost] = []
    for loop, inside in grouped(costs.path, lambda each: _inner_loop(costs, each)).items():
        if small := [each for each in inside if each.cause in ("launching", "copy")]:
            cause, leading = greatest(small, lambda each: each.cause)
            kind = "launch-bound" if cause == "launching" else "transfer-bound"
            yield Fault(cause, small, total_gain_ms(small), kind, ["small"], leading=leading)
        computing = _plain_python(costs, inside)
        greatest_ms = total_ms(next(iter(by_place(computing).values()), []))
        is_spread = greatest_ms < thresholds.LEADING_LINE_SHARE * total_ms(computing)
        if (
            loop
            and is_spread
            and total_ms(computing) >= thresholds.LEADING_LINE_SHARE * total_ms(inside)
        ):
            gain_ms = total_gain_ms(computing)
            yield Fault("cpu", computing, gain_ms, facts=["inner loop"], is_bound=True)
            small += computing
        taken = set(small)
        singles += (each for each in inside if each not in taken)
    for (cause, _), own in grouped(
        singles, lambda x: (x.cause, x.place if x.cause in ("cpu", "off-cpu") else None)
    ).items():
        if cause not in (*_OF_PROCESS, "gpu-wait", OURS, CLAIMED):
            yield Fault(cause, own, total_gain_ms(own), is_bound=cause in ("cpu", "off-cpu"))


def host_faults(costs: Costs) -> list[Fault]:
    """Of the pieces that the large copies have left."""
    return [*_of_process(costs), *_of_host(costs)]


def lost_overlap(
    costs: Costs, lines: Sequence[Line], others: Sequence[Fault], unsampled_ms: float
) -> Fault | None:
    """The waits after which the host works while the GPU idles.

    That work is some other fault's too. The waits get its time if dropping them gains about as much
    as the greatest such fault, since that is the smaller change. But the host will need what it has
    just downloaded in bulk. Without samples, `unsampled_ms` stands for the greatest fault.
    """
    parts = [
        (line, steady_share(line, costs.path, "gpu-wait"))
        for line in lines
        if line.kind in (LineKind.WAIT, LineKind.TO_HOST)
        and line.overlaps >= thresholds.LEAST_MATCHES
    ]
    places = {line.source[:2] for line, share in parts if share}
    waits = [each for each in costs.path if each.cause == "gpu-wait" and each.place in places]
    if not waits:
        return None
    rivals = [each for each in others if each.cause in ("cpu", "launching")]
    rivals.sort(key=lambda each: -each.gain_ms)
    count, ns = sum(x.overlaps for x, _ in parts), sum(x.overlap for x, _ in parts)
    gain_ms = sum(line.overlap * share for line, share in parts) / 1e6
    reason = (
        f"{counted(count, 'time')}, the host waits for the GPU and then works while the GPU idles."
        f" The two could run together for {duration(ns / count)} each time."
    )
    launching_ms = sum(each.gain_ms for each in rivals if each.cause == "launching")
    if launching_ms > gain_ms and count >= sum(line.calls for line, _ in parts) / 2:
        gain_ms += launching_ms
        reason += " Without those waits, the host could also launch ahead of the GPU."
    fault = Fault("gpu-wait", waits, min(gain_ms, total_ms(waits)), "lost-overlap", reason=reason)
    if not costs.has_samples:
        fault.has_saving = fault.gain_ms >= thresholds.RIVAL_SHARE * unsampled_ms
        return fault
    can_hide_ms = min(fault.gain_ms, sum(each.gain_ms for each in rivals))
    is_bulk = any(x.bytes >= thresholds.FULL_RATE_BYTES * x.calls for x, _ in parts)
    if not rivals or is_bulk or can_hide_ms < thresholds.RIVAL_SHARE * rivals[0].gain_ms:
        fault.has_saving = False
        return fault
    fault.gain_ms = left_ms = can_hide_ms
    fault.leading, fault.alternative = waits, rivals[0]
    fault.costs = waits + rivals[0].costs
    for rival in rivals:
        taken_ms = min(left_ms, rival.gain_ms)
        rival.gain_ms, left_ms = rival.gain_ms - taken_ms, left_ms - taken_ms
    return fault


def kernel_faults(costs: Costs, wait_ms: float, others: Sequence[Fault]) -> Iterator[Fault]:
    """The host's waits go to the lines whose kernels it waits for. A kernel cannot be dropped as a
    sleep can, so it has a saving only where the GPU is the limit."""
    waits = [each for each in costs.path if each.cause == "gpu-wait"]
    rival_ms = max((each.gain_ms for each in others if each.has_saving), default=0)
    is_gpu_bound = rival_ms < thresholds.HOST_BOUND_SHARE * total_ms(costs.main)
    groups = grouped(costs.kernels, lambda x: (x.place, is_nccl(x.kernel)))
    for (_, is_collective), own in groups.items():
        gain_ms = min(wait_ms, total_ms(own))
        wait_ms -= gain_ms
        is_limit = is_gpu_bound and gain_ms >= thresholds.KERNEL_RATIO * rival_ms
        yield Fault(
            "kernel",
            own + waits,
            gain_ms,
            "communication" if is_collective else "gpu-limited",
            ["nccl"] if is_collective else [],
            leading=own,
            is_bound=True,
            has_saving=is_limit,
        )
        if not is_limit:
            return

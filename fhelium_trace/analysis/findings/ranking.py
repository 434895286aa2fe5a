"""The run's one list of findings: the faults by their gain, and then what else is worth a word."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...runtime import thresholds
from ..lines import Line
from ..ranks import is_collective
from ..siblings import Path
from ..stats import Finding
from .copies import copy_faults
from .costs import Costs, total_ms
from .faults import Fault, host_faults, join_side_effects, kernel_faults, lost_overlap
from .wording import Wording

# A slow call is known to be off the CPU even where no sample has shown why.
_FINER_CAUSES = {"off-cpu": ("gil", "no-core")}


def faults_of(
    costs: Costs, lines: Sequence[Line], pinned_rate: float, symptoms: Sequence[Finding]
) -> list[Fault]:
    """The greatest gain first."""
    join_side_effects(costs)
    faults, claimed_ms = copy_faults(costs, lines, pinned_rate)
    faults += host_faults(costs)
    idle_ms = max((x.at_stake_ms for x in symptoms if x.kind == "gpu-idle"), default=0)
    faults += filter(None, [lost_overlap(costs, lines, faults, idle_ms)])
    left_ms = costs.waited_ms
    for fault in sorted(faults, key=lambda each: -each.gain_ms):
        if fault.has_saving and fault.cause != "copy" and any(x.waiter for x in fault.costs):
            own_ms = sum(each.gain_ms for each in fault.costs if not each.waiter)
            followed_ms = min(left_ms, max(0, fault.gain_ms - own_ms))
            fault.gain_ms, left_ms = min(fault.gain_ms, own_ms) + followed_ms, left_ms - followed_ms
    wait_ms = total_ms(each for each in costs.path if each.cause == "gpu-wait")
    if costs.has_samples:  # or what the host could gain is not known
        faults += kernel_faults(costs, max(0, wait_ms - claimed_ms), faults)
    return sorted(faults, key=lambda each: -each.gain_ms)


def _is_worth_telling(fault: Fault, costs: Costs, whole_ms: float) -> bool:
    """Samples of less than LEAST_SAMPLED_MS may be chance."""
    is_sampled = costs.has_samples and fault.cause not in ("copy", "allocation", "kernel")
    share = thresholds.LEAST_GAIN_SHARE if fault.has_saving else thresholds.LEAST_STAKE_SHARE
    least_ms = thresholds.LEAST_SAMPLED_MS if is_sampled else thresholds.LEAST_SAVING_NS / 1e6
    has_line = any(each.row.line for each in fault.costs) or not costs.has_samples
    return has_line and fault.gain_ms >= max(share * whole_ms, least_ms)


def _waits_for_ranks(fault: Fault, costs: Costs) -> bool:
    names = (costs.stacks.inside(each.stack) or "" for each in fault.costs)
    return fault.kind == "communication" or (
        fault.cause in ("off-cpu", "cpu")
        and any(x.startswith("torch.distributed") and is_collective(x) for x in names)
    )


def _inside_ms(fault: Fault) -> dict[Path, float]:
    """The time that it explains in each region, with that in the region's children. A wait that is
    worth moving only after another change still needs explaining."""
    found: dict[Path, float] = defaultdict(float)
    scale = max(1, fault.gain_ms / total_ms(fault.costs))
    for cost in fault.costs if fault.has_saving or fault.cause != "gpu-wait" else ():
        paths = (each.home.path for each in (cost, cost.waiter) if each)
        for outer in {path[: depth + 1] for path in paths for depth in range(len(path))}:
            found[outer] += scale * cost.ms
    return found


def _covering(symptom: Finding, times: Sequence[tuple[Fault, dict[Path, float]]]) -> int | None:
    """The position of the fault that explains most of a region's finding, if the faults explain
    enough of it."""
    causes = (symptom.cause, *_FINER_CAUSES.get(symptom.cause or "", ()))
    parts = [
        inside.get(symptom.path, 0) * (symptom.kind != "stalls" or fault.cause in causes)
        for fault, inside in times
    ]
    is_covered = sum(parts) >= thresholds.EXPLAINED_SHARE * symptom.at_stake_ms
    return parts.index(max(parts)) if is_covered and any(parts) else None


def _fits(symptom: Finding, found: Finding) -> bool:
    """Whether a finding with no kind of its own takes that of its region's."""
    return (
        found.kind == "hot-line"
        and symptom.kind in ("stalls", "host-bound", "gpu-idle")
        and found.path[: len(symptom.path)] == symptom.path
        and symptom.at_stake_ms >= thresholds.EXPLAINED_SHARE * found.at_stake_ms
    )


def ranked_findings(
    faults: Sequence[Fault],
    costs: Costs,
    wording: Wording,
    symptoms: Sequence[Finding],
    stragglers: Sequence[Finding],
    whole_ms: float,
    at_once: float,
) -> tuple[Finding, ...]:
    """`symptoms` are the findings on regions. `whole_ms` is the steady time, summed over the main
    processes, of which `at_once` run side by side. What ranks lose in collectives is a straggler's,
    if there is one."""
    told = [
        each
        for each in faults
        if _is_worth_telling(each, costs, whole_ms)
        and not (stragglers and _waits_for_ranks(each, costs))
    ]
    findings = [wording.finding(each, each.gain_ms / at_once) for each in told]
    times = [(each, _inside_ms(each)) for each in told]
    rest: list[Finding] = []
    for symptom in sorted(symptoms, key=lambda each: each.kind != "stalls"):
        if (at := _covering(symptom, times)) is None:
            is_outdone = symptom.kind == "gpu-idle" and costs.has_samples
            rest += [] if is_outdone else [symptom]
        elif _fits(symptom, found := findings[at]):
            more = f" {symptom.reason}" if symptom.kind == "stalls" else ""
            findings[at] = replace(found, kind=symptom.kind, reason=found.reason + more)
    findings += (replace(x, saving_ms=x.at_stake_ms, bound="at most") for x in stragglers)
    first, left_ms = [], whole_ms / at_once
    for finding in sorted(findings, key=lambda each: -(each.saving_ms or 0)):
        if (ms := min(finding.saving_ms or 0, left_ms)) > 0:
            first.append(replace(finding, saving_ms=ms))
            left_ms -= ms
        else:
            rest.append(replace(finding, saving_ms=None, bound=None))
    return *first, *sorted(rest, key=lambda each: -each.at_stake_ms)

"""The findings on flagged regions. Symptoms of one cause become one finding."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...data.layout import LineKind
from ...data.lines import Lines
from ...runtime import thresholds
from ..collectives import NCCL_ADVICE, NCCL_KERNELS, nccl_ms, waits_for_peers
from ..lines import Line, line_stats, summed_lines
from ..remedies import remedy
from ..siblings import Path
from ..stats import Finding, RegionStats
from ..units import counted, duration, listed, percent
from .costs import Home

_SYMPTOMS = ("async", "backlog")
_MOST_LINES = 3


def _outermost(regions: Sequence[RegionStats]) -> list[RegionStats]:
    paths = {region.path for region in regions}
    return [
        region
        for region in regions
        if not any(region.path[:depth] in paths for depth in range(1, len(region.path)))
    ]


def _stake(regions: Sequence[RegionStats], verdict: str) -> float:
    alike = [region for region in regions if region.verdict == verdict]
    return sum(region.at_stake_ms for region in _outermost(alike))


def _limit(region: RegionStats | None) -> tuple[str, str, str]:
    """What keeps a saturated GPU busy: the finding's kind, a part of its reason, and its advice."""
    seen = None if region is None else region.activity
    if seen is None:
        return "gpu-limited", "", "Limited by kernels or copies; read device time, not host time."
    if waits_for_peers(seen):
        detail = f" ({duration(nccl_ms(seen) * 1e6)} a call in {NCCL_KERNELS})"
        return "communication", detail, NCCL_ADVICE
    copy_ms = sum(each.copy_ms for each in seen.copies if each.direction != "on_device")
    if copy_ms <= seen.unseen_graph_ms + (seen.kernel_ms or 0):
        return "gpu-limited", "", "GPU-limited; read device time, not host time."
    return (
        "transfer-bound",
        f", mostly with copies ({duration(copy_ms * 1e6)} a call)",
        remedy("copy"),
    )


def _saturated(
    path: Path, region: RegionStats | None, busy_share: float, symptoms: Sequence[RegionStats]
) -> Finding:
    inside = sorted(
        (each for each in symptoms if each.path != path), key=lambda each: -each.at_stake_ms
    )
    names = list(dict.fromkeys(each.path[-1] for each in inside))
    kind, detail, advice = _limit(region)
    return Finding(
        kind,
        path,
        None,
        max(_stake(symptoms, verdict) for verdict in _SYMPTOMS),
        f"It keeps the GPU busy for {percent(busy_share)} of its span{detail}, so the host times of"
        f" {counted(len(names), 'region')} in it ({listed(names)}) show launching"
        " or waiting, not work.",
        advice,
        any("estimated" in each.notes for each in symptoms),
    )


def _hides_its_copies(region: RegionStats) -> bool:
    """True if kernels alone keep the GPU busy throughout, so that copies cost no extra time."""
    seen, line = region.activity, thresholds.SATURATED_SHARE
    if seen is None:
        return False
    computing_ms = seen.unseen_graph_ms + (seen.kernel_ms or 0)
    return (region.busy_share or 0) * computing_ms > line * seen.busy_ms


def region_findings(
    regions: Sequence[RegionStats], busy_shares: Mapping[Path, float]
) -> list[Finding]:
    """`busy_shares` has a lower bound on the busy share of each path."""
    hiding = {region.path for region in regions if _hides_its_copies(region)}
    flagged = [
        region
        for region in regions
        if region.diverges
        and not (region.verdict == "transfer-bound" and region.path[:-1] in hiding)
    ]
    below: dict[Path, list[RegionStats]] = defaultdict(list)
    for region in flagged:
        for depth in range(1, len(region.path)):
            below[region.path[:depth]].append(region)
    saturated = {
        path
        for path, inside in below.items()
        if busy_shares.get(path, 0) >= thresholds.SATURATED_SHARE
        and any(region.verdict in _SYMPTOMS for region in inside)
    }

    findings = []
    under: dict[Path, list[RegionStats]] = defaultdict(list)
    for region in flagged:
        around = (region.path[:depth] for depth in range(1, len(region.path) + 1))
        parent = next((path for path in around if path in saturated), None)
        explained = _stake(below.get(region.path, ()), region.verdict)
        if parent is not None and region.verdict in _SYMPTOMS:
            under[parent].append(region)
        elif not explained or explained < thresholds.EXPLAINED_SHARE * region.at_stake_ms:
            findings.append(
                Finding(
                    region.verdict,
                    region.path,
                    region.key,
                    region.at_stake_ms,
                    region.reason,
                    region.advice,
                    "estimated" in region.notes,
                )
            )
    heaviest = {region.path: region for region in reversed(regions)}  # of a path's keys
    told = {(finding.kind, finding.path) for finding in findings}
    for path, inside in under.items():
        finding = _saturated(path, heaviest.get(path), busy_shares[path], inside)
        findings += [finding] if (finding.kind, path) not in told else []
    return findings


def _blame(topic: str | None, line: Line) -> float:
    """How much a line has to do with a finding of that kind, or with stalls of that cause."""
    if topic in ("backlog", "gpu-limited", "communication", "gpu-wait"):
        return line.wait
    if topic == "allocation":
        return line.host * (line.kind == LineKind.ALLOCATE)
    if topic == "transfer-bound":
        return max(line.exposed, line.copy) * (line.bytes > 0)
    return line.exposed * (topic in ("host-bound", "launch-bound"))


def with_blame(finding: Finding, owners: Sequence[tuple[Home, Lines]]) -> Finding:
    """With the CUDA calls in its region, and in those inside it, that have most to do with it."""
    inside = [
        lines
        for (path, key), lines in owners
        if path[: len(finding.path)] == finding.path
        and (path != finding.path or finding.key in (None, key))
    ]
    weigh = partial(_blame, finding.cause or finding.kind)
    least_ns = max(1, thresholds.NAMED_LINE_SHARE * finding.at_stake_ms * 1e6)
    heavy = sorted((x for x in summed_lines(inside) if weigh(x) >= least_ns), key=weigh)
    return replace(finding, lines=line_stats(heavy[::-1][:_MOST_LINES]))

"""Turns verdicts into a short list: symptoms of one cause become one finding."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..runtime import thresholds
from .stats import Finding, RegionStats
from .units import counted, listed, percent

Path = tuple[str, ...]
_SYMPTOMS = ("async", "backlog")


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


def _gpu_limited(path: Path, busy_share: float, symptoms: Sequence[RegionStats]) -> Finding:
    inside = sorted(
        (region for region in symptoms if region.path != path), key=lambda r: -r.at_stake_ms
    )
    names = list(dict.fromkeys(region.path[-1] for region in inside))
    return Finding(
        "gpu-limited",
        path,
        None,
        max(_stake(symptoms, verdict) for verdict in _SYMPTOMS),
        f"It keeps the GPU busy for {percent(busy_share)} of its span, so the host times of"
        f" {counted(len(names), 'region')} in it ({listed(names)}) show launching"
        " or waiting, not work.",
        "GPU-limited; read device time, not host time.",
        any("estimated" in region.notes for region in symptoms),
    )


def _hides_its_copies(region: RegionStats) -> bool:
    """True if kernels alone keep the GPU busy throughout, so that copies cost no extra time."""
    seen, line = region.activity, thresholds.SATURATED_SHARE
    return seen is not None and (region.busy_share or 0) * seen.kernel_ms > line * seen.busy_ms


def rank_findings(
    regions: Sequence[RegionStats], busy_shares: Mapping[Path, float]
) -> tuple[Finding, ...]:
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
    folded: dict[Path, list[RegionStats]] = defaultdict(list)
    for region in flagged:
        around = (region.path[:depth] for depth in range(1, len(region.path) + 1))
        parent = next((path for path in around if path in saturated), None)
        explained = _stake(below.get(region.path, ()), region.verdict)
        if parent is not None and region.verdict in _SYMPTOMS:
            folded[parent].append(region)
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
    findings += [_gpu_limited(path, busy_shares[path], inside) for path, inside in folded.items()]
    return tuple(sorted(findings, key=lambda finding: -finding.at_stake_ms))

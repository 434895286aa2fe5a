"""Makes one finding of the same finding on repeated siblings, or on many keys of a region."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...runtime import thresholds
from ..siblings import Path, joint_name, natural_key, short_path
from ..stats import Finding, RegionStats
from ..units import duration, listed
from ..words import full_name

_FIGURE = re.compile(r"[\d.,]+( [nµm]?s\b)?")
_MOST_RANGES = 6


@dataclass(frozen=True)
class JointFinding(Finding):
    """Its path, key and lines are those of the member that it quotes."""

    subject: str = ""


def _cause(finding: Finding, region: RegionStats | None) -> object:
    """What findings of one kind must share, where the kind alone does not say what is wrong."""
    if finding.kind == "straggler" and region and region.ranks:
        return frozenset(region.ranks.stragglers)
    return _FIGURE.sub("", finding.advice) if finding.kind == "stalls" else None


def _first_difference(paths: Sequence[Path]) -> int:
    steps = enumerate(zip(*paths, strict=True))
    return next((depth for depth, names in steps if len(set(names)) > 1), -1)


def _name(member: Finding | RegionStats, start: int) -> str:
    return full_name(short_path(member.path[start:]), member.key)


def _exceptions(found: Sequence[Finding], family: Sequence[RegionStats]) -> Iterator[str]:
    have, keys = {each.path for each in found}, {each.key for each in found}
    start = _first_difference([*have, *(each.path for each in family)])
    usual_ms = statistics.median_low(each.at_stake_ms for each in found)
    if greater := [x for x in found if x.at_stake_ms > thresholds.UNLIKE_TOTAL_RATIO * usual_ms]:
        greater.sort(key=lambda each: -each.at_stake_ms)
        stakes = [f"{_name(x, start)} ({duration(x.at_stake_ms * 1e6)})" for x in greater]
        yield f"Far more than the usual {duration(usual_ms * 1e6)} is at stake in {listed(stakes)}."
    others = [each for each in family if each.path not in have and each.key in keys]
    if others and len(others) < len(found):
        others.sort(key=lambda each: natural_key(_name(each, start)))
        yield f"Not in {listed([f'{_name(x, start)} ({x.verdict})' for x in others])}."


def _joint(found: Sequence[Finding], family: Sequence[RegionStats]) -> JointFinding:
    quoted = sorted(found, key=lambda each: each.at_stake_ms)[(len(found) - 1) // 2]
    paths, keys = [each.path for each in found], {each.key for each in found}
    subject = joint_name((full_name(short_path(path), None) for path in paths), _MOST_RANGES)
    key = quoted.key if len(keys) == 1 else f"{len(keys):,} keys"
    median = _name(quoted, _first_difference(paths))
    sentences = [
        f"That is the sum of {len(found):,} regions.",
        *_exceptions(found, family),
        f"What follows is of the median one, {median}. {quoted.reason}",
    ]
    return JointFinding(
        quoted.kind,
        quoted.path,
        quoted.key,
        sum(each.at_stake_ms for each in found),
        " ".join(sentences),
        quoted.advice,
        any(each.estimated for each in found),
        quoted.lines,
        sum(each.saving_ms or 0 for each in found) or None,
        quoted.cause,
        quoted.bound,
        full_name([subject], key),
    )


def join_findings(
    findings: Sequence[Finding], regions: Sequence[RegionStats], family_of: Mapping[Path, int]
) -> list[Finding]:
    """Those on lines span regions already, and stay as they are. `regions` are those that a
    finding may name as exceptions."""
    by_name = {(each.path, each.key): each for each in regions}
    members, alike = defaultdict(list), defaultdict(list)
    for region in regions:
        members[family_of[region.path]].append(region)
    joint: list[Finding] = []
    for each in findings:
        if each.path not in family_of or (each.cause and (each.saving_ms or each.kind != "stalls")):
            joint.append(each)
            continue
        cause = _cause(each, by_name.get((each.path, each.key)))
        alike[family_of[each.path], each.kind, cause].append(each)
    for (family, *_), found in alike.items():
        has_siblings = len({each.path for each in found}) > 1
        is_repeated = has_siblings or len({x.key for x in found}) >= thresholds.LEAST_SIBLINGS
        joint += [_joint(found, members[family])] if is_repeated else found
    return sorted(joint, key=lambda each: (-(each.saving_ms or 0), -each.at_stake_ms))

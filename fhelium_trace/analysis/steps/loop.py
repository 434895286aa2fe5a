"""Finds the passes of a loop that has no region around its body.

A pass goes from one visit of an *anchor* to the next. An anchor is a CUDA call on one line, a
kernel, or failing those a sampled line, that comes at regular intervals.
"""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ...data.clips import Clip, SpanLabel
from ...data.layout import SpanKind
from .choice import Pass
from .picture import is_threads

_LEAST_VISITS = 3
# Most of a clip must be in intervals that are within this factor of the anchor's median one.
_REGULAR_RATIO, _REGULAR_SHARE = 2.5, 0.7
_SAME_PERIOD_RATIO = 1.3
_LEAST_SAMPLES = 2  # on a line, and then away from it; with fewer, whole passes would go unseen


class Anchor(NamedTuple):
    key: Hashable
    label: SpanLabel
    is_sampled: bool


_Visit = tuple[int, SpanLabel]  # its end


def _exact_visits(clip: Clip) -> dict[Hashable, list[_Visit]]:
    """A launch's line is an estimate, so a kernel is known by its name alone."""
    spans, visits = clip.spans, defaultdict[Hashable, list[_Visit]](list)
    is_launch = is_threads(clip) & (spans["kind"] != SpanKind.COPY)
    chosen = spans[(is_launch | (spans["kind"] == SpanKind.CUDA_CALL)) & (spans["count"] == 1)]
    for kind, moment_ns, place in sorted(chosen[["kind", "moment_ns", "place"]].tolist()):
        label = clip.labels[place]
        if kind != SpanKind.CUDA_CALL:
            visits[kind, label.inside].append((moment_ns, label))
        elif label.cause in ("gpu-wait", "copy"):
            visits[label.source, label.cause].append((moment_ns, label))
    return visits


def _sampled_visits(clip: Clip) -> dict[Hashable, list[_Visit]]:
    """Of each line of the user's, with all that it calls."""
    spans = clip.spans[clip.spans["kind"] == SpanKind.SAMPLE]
    samples = [(end, clip.labels[at]) for end, at in sorted(spans[["end_ns", "place"]].tolist())]
    visits: dict[Hashable, list[_Visit]] = defaultdict(list)
    stays: dict[Hashable, list[int]] = defaultdict(list)
    for depth in range(1, max((len(label.lines) for _, label in samples), default=0) + 1):
        runs = [[*x] for _, x in itertools.groupby(samples, lambda each: each[1].lines[:depth])]  # noqa: B023
        for run in runs[:-1]:
            end_ns, label = run[-1]
            if len(key := label.lines[:depth]) == depth:
                visits[key].append((end_ns, label._replace(lines=key, loops=label.loops[:depth])))
                stays[key].append(len(run))
    return {
        key: visits[key]
        for key, own in stays.items()
        if min(statistics.median(own), (len(samples) - sum(own)) / len(own)) >= _LEAST_SAMPLES
    }


def _period_ns(clip: Clip, visits: Sequence[_Visit]) -> float | None:
    """None unless they are regular."""
    intervals = [b[0] - a[0] for a, b in itertools.pairwise(visits)]
    if len(visits) < _LEAST_VISITS or not (median_ns := statistics.median_low(intervals)):
        return None
    regular = [x for x in intervals if 1 / _REGULAR_RATIO <= x / median_ns <= _REGULAR_RATIO]
    if sum(regular) + median_ns < _REGULAR_SHARE * max(clip.length_ns, sum(intervals)):
        return None
    return statistics.mean(regular)


def _anchor_among(clip: Clip, visits: Mapping[Hashable, Sequence[_Visit]]) -> Hashable | None:
    """Of the outermost loop, at the period that most of its lines have. So neither a library's
    loop over layers counts, nor a line that runs in every tenth pass. The loop's last line ends a
    pass."""
    periods = {key: ns for key, own in visits.items() if (ns := _period_ns(clip, own))}
    labels = {key: _usual_label(visits[key]) for key in periods}
    depths = {key: sum(label.loops) for key, label in labels.items()}
    outermost = min(filter(None, depths.values()), default=0)
    keys = [key for key in periods if depths[key] == outermost]

    def peers(key: Hashable) -> list[Hashable]:
        ratios = ((each, periods[each] / periods[key]) for each in keys)
        return [each for each, x in ratios if 1 / _SAME_PERIOD_RATIO <= x <= _SAME_PERIOD_RATIO]

    def votes(group: list[Hashable]) -> tuple[int, float]:
        return len({labels[each].lines for each in group}), min(map(periods.__getitem__, group))

    if not (group := max(map(peers, keys), key=votes, default=[])):
        return None
    begins_ns = visits[min(group, key=lambda key: labels[key].lines)][0][0]
    return max(
        group, key=lambda x: (labels[x].lines, next((t for t, _ in visits[x] if t >= begins_ns), 0))
    )


def _usual_label(visits: Sequence[_Visit]) -> SpanLabel:
    return Counter(label for _, label in visits).most_common(1)[0][0]


def anchor_of(clip: Clip) -> Anchor | None:
    for is_sampled, find in enumerate((_exact_visits, _sampled_visits)):
        if (key := _anchor_among(clip, visits := find(clip))) is not None:
            return Anchor(key, _usual_label(visits[key]), bool(is_sampled))
    return None


def passes_of(clip: Clip, anchor: Anchor) -> list[Pass]:
    """Where spans were joined, an anchor's visit may be hidden among them."""
    visits = (_sampled_visits if anchor.is_sampled else _exact_visits)(clip).get(anchor.key, ())
    joined = clip.spans[(clip.spans["count"] > 1) & (clip.spans["kind"] != SpanKind.SAMPLE)]
    is_kernel = not anchor.is_sampled and not anchor.label.cause
    hiding = joined[(joined["kind"] == SpanKind.CUDA_CALL) != is_kernel]["moment_ns"]
    return [
        Pass(clip, a, b)
        for (a, _), (b, _) in itertools.pairwise(visits)
        if anchor.is_sampled or not ((hiding > a) & (hiding < b)).any()
    ]

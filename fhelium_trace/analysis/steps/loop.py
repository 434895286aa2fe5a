"""Finds the passes of a loop that has no region around its body.

A pass goes from one visit of an *anchor* to the next. An anchor is a CUDA call on one line, a
kernel, or failing those a sampled line, that comes at regular intervals.
"""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...data.clips import Clip, SpanLabel, is_threads
from ...data.layout import Doing, SpanKind
from .choice import Pass

_LEAST_VISITS = 3
# Most of a clip must be in intervals that are within this factor of the anchor's median one.
_REGULAR_RATIO, _REGULAR_SHARE = 2.5, 0.7
_SAME_PERIOD_RATIO = 1.3
_WAITS = (Doing.WAITING, Doing.COPYING)
# In most passes, a sampled anchor has two samples or more, and so has the rest of the pass. All
# passes together have this many beyond their first. Samples of much shorter passes seldom do that.
_RESOLVED_SHARE, _LEAST_SPARE_SAMPLES = 0.75, 6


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
    for depth in range(1, max((len(label.lines) for _, label in samples), default=0) + 1):
        keys = [label.lines[:depth] for _, label in samples]
        for at, (key, following) in enumerate(itertools.pairwise(keys)):
            if key != following and len(key) == depth:
                end_ns, label = samples[at]
                visits[key].append((end_ns, label._replace(lines=key, loops=label.loops[:depth])))
    return visits


def _is_resolved(clip: Clip, lines: tuple[int, ...]) -> bool:
    """Whether the samples are dense enough to show each stay on those lines, and each absence."""
    spans = np.sort(clip.spans[clip.spans["kind"] == SpanKind.SAMPLE], order="end_ns")
    is_there = (clip.labels[at].lines[: len(lines)] == lines for at in spans["place"].tolist())
    runs = [len([*run]) for _, run in itertools.groupby(is_there)][1:-1]
    spare = [min(pair) - 1 for pair in zip(runs[::2], runs[1::2], strict=False)]
    return sum(spare) >= _LEAST_SPARE_SAMPLES and sum(map(bool, spare)) >= _RESOLVED_SHARE * len(
        spare
    )


def _clock_without_waits(clip: Clip) -> Callable[[int], float]:
    """A wait for the GPU may come only in some passes, and then be as long as many of them."""
    spans = clip.spans[clip.spans["kind"] == SpanKind.CUDA_CALL]
    waits = np.sort(spans[np.isin(spans["doing"], _WAITS)], order="start_ns")
    edges = np.column_stack([waits["start_ns"], waits["end_ns"]]) - clip.from_ns
    lengths = np.column_stack([np.zeros(len(waits)), np.diff(edges)[:, 0] * waits["filled"]])
    times, waited = np.append(-np.inf, edges), np.append(0, lengths.cumsum())
    times[0] = times[1:].min(initial=0)
    return lambda ns: ns - clip.from_ns - float(np.interp(ns - clip.from_ns, times, waited))


def _is_regular(times_ns: Sequence[float], whole_ns: float) -> bool:
    intervals = [b - a for a, b in itertools.pairwise(times_ns)]
    if len(times_ns) < _LEAST_VISITS or (median_ns := statistics.median_low(intervals)) <= 0:
        return False
    regular = [x for x in intervals if 1 / _REGULAR_RATIO <= x / median_ns <= _REGULAR_RATIO]
    return sum(regular) + median_ns >= _REGULAR_SHARE * max(whole_ns, sum(intervals))


def _periods_ns(clip: Clip, visits: Mapping[Hashable, Sequence[_Visit]]) -> dict[Hashable, float]:
    """Of those that are regular, by the wall clock or by the time between the host's waits."""
    clocks = (lambda ns: float(ns - clip.from_ns)), _clock_without_waits(clip)
    return {
        key: (own[-1][0] - own[0][0]) / (len(own) - 1)
        for key, own in visits.items()
        if any(
            _is_regular([clock(ns) for ns, _ in own], clock(clip.until_ns) - clock(clip.from_ns))
            for clock in clocks
        )
    }


def _anchor_among(clip: Clip, visits: Mapping[Hashable, Sequence[_Visit]]) -> Hashable | None:
    """Of the outermost loop, at the period that most of its lines have. So neither a library's
    loop over layers counts, nor a line that runs in every tenth pass. The loop's last line ends a
    pass."""
    periods = _periods_ns(clip, visits)
    labels = {key: _usual_label(visits[key]) for key in periods}
    depths = {key: sum(label.loops) for key, label in labels.items()}
    outermost = min(filter(None, depths.values()), default=0)
    keys = [key for key in periods if depths[key] == outermost]

    def peers(key: Hashable) -> list[Hashable]:
        ratios = ((each, periods[each] / periods[key]) for each in keys)
        return [each for each, x in ratios if 1 / _SAME_PERIOD_RATIO <= x <= _SAME_PERIOD_RATIO]

    def lines(group: list[Hashable]) -> set[tuple[int, ...]]:
        return {labels[each].lines for each in group}

    groups = [peers(key) for key in sorted(keys, key=periods.__getitem__)]
    if not (most := max(map(lines, groups), key=len, default=None)):
        return None
    group = next(each for each in reversed(groups) if lines(each) == most)
    begins_ns = visits[min(group, key=lambda key: labels[key].lines)][1][0]
    return max(
        group, key=lambda x: (labels[x].lines, next((t for t, _ in visits[x] if t >= begins_ns), 0))
    )


def _usual_label(visits: Sequence[_Visit]) -> SpanLabel:
    return Counter(label for _, label in visits).most_common(1)[0][0]


def anchor_of(clip: Clip) -> Anchor | None:
    visits = _exact_visits(clip)
    if (key := _anchor_among(clip, visits)) is not None:
        return Anchor(key, _usual_label(visits[key]), False)
    sampled = _sampled_visits(clip).items()
    visits = {x: own for x, own in sampled if own[2:] and _is_resolved(clip, own[0][1].lines)}
    key = _anchor_among(clip, visits)
    return None if key is None else Anchor(key, _usual_label(visits[key]), True)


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

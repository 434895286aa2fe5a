"""A stretch of a clip as lanes: the regions, what the host did, the GPUs' work, and idle gaps."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.clips import Clip, SpanLabel, Spans, is_threads, is_work
from ...data.identities import RegionId
from ...data.layout import SpanKind
from .choice import Pass
from .host_lane import Evidence, HostBar

_MOST_STREAMS = 4  # lanes for one GPU's kernels, or for its copies
_LEAST_GAP_NS = 3000  # kernels that are queued follow each other more closely
_LEAST_SHARE = 0.05  # of a gap, for what the host did meanwhile
_SHORT_GAPS_GRAINS, _LEAST_SHORT_SHARE = 10, 0.15  # the length and the idle share of a bar for many
_ROUTES = (
    "upload from pageable memory",
    "upload from pinned memory",
    "download to pageable memory",
    "download to pinned memory",
    "copy on the GPU",
    "copy between GPUs",
    "copy on the host",
)
_NAMES = {SpanKind.GRAPH: "graph replay", SpanKind.MEMSET: "memset"}


class CallBar(NamedTuple):
    start_ns: int
    end_ns: int
    region: RegionId
    number: int  # 0 for a first or a warm-up call


class WorkBar(NamedTuple):
    start_ns: int
    end_ns: int
    label: SpanLabel  # the line that launched it
    name: str
    pieces: int  # of work. Short ones are joined where there are too many to keep
    filled: float
    copied_bytes: int  # of each piece; 0 if it is not known
    is_own: bool


class GpuLane(NamedTuple):
    name: str
    has_copies: bool
    bars: list[WorkBar]


class Gap(NamedTuple):
    """No GPU of the process had work."""

    start_ns: int
    end_ns: int
    meanwhile: list[tuple[SpanLabel, Evidence, int]]  # on the host, with its time; longest first
    next_work: WorkBar | None = None
    filled: float = 1  # less if it stands for many short gaps


class Picture(NamedTuple):
    """Bars may reach beyond the stretch, but gaps do not."""

    calls: list[CallBar]  # by their starts, the outer ones first
    host: list[HostBar]
    gpu: list[GpuLane]
    gaps: list[Gap]
    unknown: list[tuple[int, int]]  # when the GPUs' work is not known
    idle_ns: int | None  # with what is too short for a gap; None if nothing is known of a GPU


def _calls(clip: Clip, spans: Spans) -> list[CallBar]:
    calls = spans[spans["kind"] == SpanKind.CALL][["start_ns", "end_ns", "place", "detail"]]
    return [
        CallBar(start_ns, end_ns, region, number)
        for start_ns, end_ns, place, number in sorted(calls.tolist(), key=lambda x: (x[0], -x[1]))
        if (region := clip.labels[place].region)
    ]


def _work_name(kind: int, route: int, label: SpanLabel) -> str:
    if kind == SpanKind.COPY:
        return _ROUTES[route] if route < len(_ROUTES) else "copy"
    return _NAMES.get(kind, label.inside)


def _gpu_lanes(clip: Clip, work: Spans, is_own: NDArray[np.bool_]) -> Iterator[GpuLane]:
    """Each GPU's busiest streams have a lane of their own."""
    streams: dict[tuple[int, bool], dict[int, list[WorkBar]]] = defaultdict(dict)
    for span, own in zip(work.tolist(), is_own.tolist(), strict=True):
        start, end, _, place, detail, _, filled, count, stream, kind, route, device, _ = span
        label, is_copy = clip.labels[place], kind == SpanKind.COPY
        name, size = _work_name(kind, route, label), detail if is_copy else 0
        bar = WorkBar(start, end, label, name, count, filled, size, own)
        streams[device, is_copy].setdefault(stream, []).append(bar)
    for (device, has_copies), by_stream in sorted(streams.items()):
        lanes = sorted(by_stream.values(), key=lambda bars: sum(x[0] - x[1] for x in bars))
        lanes[_MOST_STREAMS - 1 :] = [[x for bars in lanes[_MOST_STREAMS - 1 :] for x in bars]]
        for number, bars in enumerate(filter(None, lanes), 1):
            name = f"GPU {device} {'copies' if has_copies else 'kernels'}"
            name += f", stream {number}" if number > 1 else ""
            yield GpuLane(name, has_copies, sorted(bars, key=lambda each: each[:2]))


def uncovered(
    covered: Sequence[tuple[int, int]], start_ns: int, end_ns: int
) -> Iterator[tuple[int, int]]:
    for first_ns, last_ns in [*sorted(covered), (end_ns, end_ns)]:
        if start_ns < min(first_ns, end_ns):
            yield start_ns, min(first_ns, end_ns)
        start_ns = max(start_ns, last_ns)


def _within(host: Sequence[HostBar], start_ns: int, end_ns: int) -> list[HostBar]:
    first = bisect.bisect_right(host, start_ns, key=lambda bar: bar.end_ns)
    return list(host[first : bisect.bisect_left(host, end_ns, key=lambda bar: bar.start_ns)])


def _gap(host: Sequence[HostBar], start_ns: int, end_ns: int) -> Gap:
    times = Counter[tuple[SpanLabel, Evidence]]()
    for bar in _within(host, start_ns, end_ns):
        times[bar.label, bar.evidence] += min(end_ns, bar.end_ns) - max(start_ns, bar.start_ns)
    least_ns = _LEAST_SHARE * (end_ns - start_ns)
    return Gap(start_ns, end_ns, [(*key, ns) for key, ns in times.most_common() if ns >= least_ns])


def _idle_before(
    busy: Sequence[tuple[int, int, float]], start_ns: int, end_ns: int
) -> Callable[[int], float]:
    """From each bar's start, end and filled share. Where joined bars overlap others, their gaps are
    taken to be filled as far as possible."""
    times = np.array([(start_ns, end_ns), *(each[:2] for each in busy)]) - start_ns
    edges, at = np.unique(times.clip(0, end_ns - start_ns).ravel(), return_inverse=True)
    changes = np.outer([0, *(each[2] for each in busy)], [1, -1]).ravel()
    shares = (1 - np.bincount(at, changes).cumsum()[:-1]).clip(0, 1)
    sums = np.append(0, (shares * np.diff(edges)).cumsum())
    return lambda ns: float(np.interp(ns - start_ns, edges, sums))


def _short_gaps(
    host: Sequence[HostBar],
    parts: Iterable[tuple[int, int]],
    idle_before: Callable[[int], float],
    length_ns: int,
) -> Iterator[Gap]:
    """The parts are cut into pieces of about that length, each of which stands for its gaps."""
    for start_ns, end_ns in parts:
        count = max(1, (end_ns - start_ns) // length_ns)
        cuts = (start_ns + (end_ns - start_ns) * at // count for at in range(count + 1))
        for first_ns, last_ns in itertools.pairwise(cuts):
            share = (idle_before(last_ns) - idle_before(first_ns)) / (last_ns - first_ns)
            if share >= _LEAST_SHORT_SHARE:
                yield _gap(host, first_ns, last_ns)._replace(filled=min(share, 0.99))


def _unknown(clip: Clip, spans: Spans, start_ns: int, end_ns: int) -> list[tuple[int, int]]:
    doubtful = spans[spans["kind"] == SpanKind.UNKNOWN][["start_ns", "end_ns"]].tolist()
    known = uncovered(doubtful, max(start_ns, clip.gpu_from_ns), min(end_ns, clip.gpu_until_ns))
    return list(uncovered(list(known), start_ns, end_ns))


def picture_of(
    of: Pass, end_ns: int, host: Sequence[HostBar], *, has_gpu: bool, grain_ns: int
) -> Picture:
    """From the start of a pass until `end_ns`. Gaps under `grain_ns` are shown only together."""
    clip, start_ns, own_until_ns, *_ = of
    is_inside = (clip.spans["start_ns"] < end_ns) & (clip.spans["end_ns"] > start_ns)
    spans, host = clip.spans[is_inside], _within(host, start_ns, end_ns)
    is_own = is_threads(clip)[is_inside]
    is_own &= (spans["moment_ns"] >= start_ns) & (spans["moment_ns"] <= own_until_ns)
    lanes = list(_gpu_lanes(clip, spans[is_work(spans)], is_own[is_work(spans)]))
    unknown = _unknown(clip, spans, start_ns, end_ns)
    if not lanes and (unknown == [(start_ns, end_ns)] or not has_gpu):
        return Picture(_calls(clip, spans), host, [], [], [], None)
    work = [bar for lane in lanes for bar in lane.bars]
    busy = [*((*each, 1.0) for each in unknown), *((x[0], x[1], x.filled) for x in work)]
    idle_before = _idle_before(busy, start_ns, end_ns)
    least_ns = max(_LEAST_GAP_NS, grain_ns, clip.grain_ns)
    starting = {bar.start_ns: bar for bar in work}
    gaps = [
        _gap(host, a, b)._replace(next_work=starting.get(b))
        for a, b in uncovered([each[:2] for each in busy], start_ns, end_ns)
        if b - a >= least_ns
    ]
    rest = uncovered([*unknown, *(each[:2] for each in gaps)], start_ns, end_ns)
    gaps += _short_gaps(host, rest, idle_before, _SHORT_GAPS_GRAINS * least_ns)
    gaps.sort(key=lambda each: each.start_ns)
    return Picture(_calls(clip, spans), host, lanes, gaps, unknown, round(idle_before(end_ns)))

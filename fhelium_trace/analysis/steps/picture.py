"""A stretch of a clip as lanes: the regions, what the host did, the GPUs' work, and idle gaps."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.clips import Clip, SpanLabel, Spans
from ...data.identities import RegionId
from ...data.layout import SpanKind
from .host_lane import Evidence, HostBar

_MOST_STREAMS = 4  # lanes for one GPU's kernels, or for its copies
_LEAST_GAP_NS = 3000  # kernels that are queued follow each other more closely
_LEAST_SHARE = 0.05  # of a gap, for what the host did meanwhile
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
    number: int


class WorkBar(NamedTuple):
    start_ns: int
    end_ns: int
    label: SpanLabel  # the line that launched it
    name: str
    pieces: int  # of work. Short ones are joined where there are too many to keep
    filled: float
    copied_bytes: int  # of each piece; 0 if it is not known
    launched_ns: int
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
    next_work: WorkBar | None


class Picture(NamedTuple):
    """Bars may reach beyond the stretch, but gaps do not."""

    calls: list[list[CallBar]]  # outermost first
    host: list[HostBar]
    gpu: list[GpuLane]
    gaps: list[Gap]
    unknown: list[tuple[int, int]]  # when the GPUs' work is not known
    idle_ns: int | None  # with what is too short for a gap; None if nothing is known of a GPU


def is_work(spans: Spans) -> NDArray[np.bool_]:
    return np.asarray((spans["kind"] >= SpanKind.KERNEL) & (spans["kind"] < SpanKind.UNKNOWN))


def is_threads(clip: Clip) -> NDArray[np.bool_]:
    """Which spans are work that the clip's thread launched, or that a library's own thread did."""
    has_no_line = np.array([not each.source.line for each in clip.labels])[clip.spans["place"]]
    return np.asarray(is_work(clip.spans) & ((clip.spans["thread"] == clip.thread) | has_no_line))


def _call_rows(clip: Clip, spans: Spans) -> list[list[CallBar]]:
    """A call goes below all that are open as it starts."""
    rows: list[list[CallBar]] = []
    calls = spans[spans["kind"] == SpanKind.CALL][["start_ns", "end_ns", "place", "detail"]]
    for start_ns, end_ns, place, number in sorted(calls.tolist(), key=lambda x: (x[0], -x[1])):
        if region := clip.labels[place].region:
            depth = max((at + 1 for at, x in enumerate(rows) if x[-1].end_ns > start_ns), default=0)
            rows += [[]] if depth == len(rows) else []
            rows[depth].append(CallBar(start_ns, end_ns, region, number))
    return rows


def _work_name(kind: int, route: int, label: SpanLabel) -> str:
    if kind == SpanKind.COPY:
        return _ROUTES[route] if route < len(_ROUTES) else "copy"
    return _NAMES.get(kind, label.inside)


def _gpu_lanes(clip: Clip, work: Spans, is_own: NDArray[np.bool_]) -> Iterator[GpuLane]:
    """Each GPU's busiest streams have a lane of their own."""
    streams: dict[tuple[int, bool], dict[int, list[WorkBar]]] = defaultdict(dict)
    for span, own in zip(work.tolist(), is_own.tolist(), strict=True):
        start, end, moment, place, detail, _, filled, count, stream, kind, route, device, _ = span
        label, is_copy = clip.labels[place], kind == SpanKind.COPY
        name, size = _work_name(kind, route, label), detail if is_copy else 0
        bar = WorkBar(start, end, label, name, count, filled, size, moment, own)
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


def overlap_ns(bar: HostBar | WorkBar | CallBar, start_ns: int, end_ns: int) -> int:
    return max(0, min(end_ns, bar.end_ns) - max(start_ns, bar.start_ns))


def _within(host: Sequence[HostBar], start_ns: int, end_ns: int) -> list[HostBar]:
    first = bisect.bisect_right(host, start_ns, key=lambda bar: bar.end_ns)
    return list(host[first : bisect.bisect_left(host, end_ns, key=lambda bar: bar.start_ns)])


def _gap(start_ns: int, end_ns: int, host: Sequence[HostBar], after: WorkBar | None) -> Gap:
    times = Counter[tuple[SpanLabel, Evidence]]()
    for bar in _within(host, start_ns, end_ns):
        times[bar.label, bar.evidence] += overlap_ns(bar, start_ns, end_ns)
    return Gap(
        start_ns,
        end_ns,
        [(*key, ns) for key, ns in times.most_common() if ns >= _LEAST_SHARE * (end_ns - start_ns)],
        after,
    )


def _unknown(clip: Clip, spans: Spans, start_ns: int, end_ns: int) -> list[tuple[int, int]]:
    doubtful = spans[spans["kind"] == SpanKind.UNKNOWN][["start_ns", "end_ns"]].tolist()
    known = uncovered(doubtful, max(start_ns, clip.gpu_from_ns), min(end_ns, clip.gpu_until_ns))
    return list(uncovered(list(known), start_ns, end_ns))


def picture_of(
    clip: Clip, host: Sequence[HostBar], start_ns: int, end_ns: int, own_until_ns: int
) -> Picture:
    """Work that the thread launched from the start until `own_until_ns` is the stretch's own."""
    is_inside = (clip.spans["start_ns"] < end_ns) & (clip.spans["end_ns"] > start_ns)
    spans, host = clip.spans[is_inside], _within(host, start_ns, end_ns)
    is_own = is_threads(clip)[is_inside]
    is_own &= (spans["moment_ns"] >= start_ns) & (spans["moment_ns"] <= own_until_ns)
    lanes = list(_gpu_lanes(clip, spans[is_work(spans)], is_own[is_work(spans)]))
    unknown = _unknown(clip, spans, start_ns, end_ns)
    if not lanes and (unknown == [(start_ns, end_ns)] or not is_work(clip.spans).any()):
        return Picture(_call_rows(clip, spans), host, [], [], [], None)
    work = [bar for lane in lanes for bar in lane.bars]
    idle = list(uncovered([*unknown, *(bar[:2] for bar in work)], start_ns, end_ns))
    starting = {bar.start_ns: bar for bar in work}
    gaps = [_gap(a, b, host, starting.get(b)) for a, b in idle if b - a >= _LEAST_GAP_NS]
    # Joined work has gaps inside it, which another lane's work may fill.
    inner_ns = min(
        (
            sum((1 - x.filled) * overlap_ns(x, start_ns, end_ns) for x in lane.bars)
            for lane in lanes
            if not lane.has_copies
        ),
        default=0,
    )
    idle_ns = sum(b - a for a, b in idle) + round(inner_ns)
    return Picture(_call_rows(clip, spans), host, lanes, gaps, unknown, idle_ns)

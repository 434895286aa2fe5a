"""What a clip's thread was doing at each moment.

CUDA calls and launches have exact times. Samples fill the stretches between them. A stretch that
is shorter than the time between samples often has none, and then borrows from the samples that
fell between the same two lines in other steps.
"""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from ...data.clips import Clip, SpanLabel, is_work
from ...data.layout import SpanKind
from ...runtime import thresholds

Evidence = Literal["measured", "sampled", "borrowed"]
_Between = tuple[SpanLabel, SpanLabel]
_LAUNCHED = (SpanKind.KERNEL, SpanKind.GRAPH, SpanKind.MEMSET)
_LEAST_FILLED = 0.5  # of a span that joins several CUDA calls
_LEAST_WAIT_NS = 20_000  # before a copy begins


class HostBar(NamedTuple):
    start_ns: int
    end_ns: int
    label: SpanLabel
    evidence: Evidence


class _Stretch(NamedTuple):
    start_ns: int
    end_ns: int
    between: _Between | None
    samples: Sequence[HostBar]


def _cuda_calls(clip: Clip) -> Iterator[HostBar]:
    """The part of a copy in which earlier work still ran is a wait."""
    spans = clip.spans
    calls = spans[(spans["kind"] == SpanKind.CUDA_CALL) & (spans["filled"] >= _LEAST_FILLED)]
    work = spans[is_work(spans)]
    waited_until: dict[int, int] = {}  # by when the copy's call returned
    free_at: dict[int, int] = {}
    for kind, stream, start_ns, end_ns, moment_ns in work[
        ["kind", "stream", "start_ns", "end_ns", "moment_ns"]
    ].tolist():
        if kind == SpanKind.COPY and stream in free_at:
            waited_until[moment_ns] = min(start_ns, free_at[stream])
        free_at[stream] = end_ns
    for start_ns, end_ns, moment_ns, place in calls[
        ["start_ns", "end_ns", "moment_ns", "place"]
    ].tolist():
        label, split_ns = clip.labels[place], waited_until.get(moment_ns, 0)
        if start_ns + _LEAST_WAIT_NS < split_ns < end_ns:
            yield HostBar(start_ns, split_ns, label._replace(cause="gpu-wait"), "measured")
            start_ns = split_ns
        yield HostBar(start_ns, end_ns, label, "measured")


def _launches(clip: Clip) -> Iterator[HostBar]:
    """Each is the moment at which it returned."""
    labels = [each._replace(cause="launching", inside="") for each in clip.labels]
    own = clip.spans[(clip.spans["thread"] == clip.thread) & (clip.spans["count"] == 1)]
    for kind, moment_ns, place in own[["kind", "moment_ns", "place"]].tolist():
        if kind in _LAUNCHED:
            yield HostBar(moment_ns, moment_ns, labels[place], "measured")


def _measured(clip: Clip) -> list[HostBar]:
    """In order, and with no overlap. The time between launches in quick succession is launching."""
    bars: list[HostBar] = []
    for bar in sorted([*_cuda_calls(clip), *_launches(clip)], key=lambda each: each[:2]):
        start_ns = bar.start_ns
        if bars and (
            start_ns < bars[-1].end_ns
            or (
                bar.label.cause == bars[-1].label.cause == "launching"
                and start_ns - bars[-1].end_ns <= thresholds.LAUNCH_GAP_NS
            )
        ):
            start_ns = bars[-1].end_ns
        if start_ns <= bar.end_ns and bar.end_ns >= clip.from_ns:
            bars.append(bar._replace(start_ns=start_ns))
    return bars


def _stretches(clip: Clip, measured: Sequence[HostBar]) -> Iterator[_Stretch]:
    """The time before, between and after the measured bars, with the samples taken in each."""
    samples = clip.spans[clip.spans["kind"] == SpanKind.SAMPLE]
    taken: dict[int, list[HostBar]] = defaultdict(list)
    starts = [clip.from_ns, *(each.end_ns for each in measured)]
    ends = [*(each.start_ns for each in measured), clip.until_ns]
    for start_ns, end_ns, moment_ns, place in sorted(
        samples[["start_ns", "end_ns", "moment_ns", "place"]].tolist()
    ):
        index = max(0, bisect.bisect_right(starts, moment_ns) - 1)
        if moment_ns <= ends[index] or index == len(measured):
            taken[index].append(HostBar(start_ns, end_ns, clip.labels[place], "sampled"))
    for index, (start_ns, end_ns) in enumerate(zip(starts, ends, strict=True)):
        if start_ns < end_ns:
            is_inner = 0 < index < len(measured)
            between = (measured[index - 1].label, measured[index].label) if is_inner else None
            yield _Stretch(start_ns, end_ns, between, taken.get(index, ()))


def _joined(bars: Iterable[HostBar]) -> list[HostBar]:
    joined: list[HostBar] = []
    for bar in sorted(bars, key=lambda each: each[:2]):
        if joined and joined[-1].end_ns >= bar.start_ns and joined[-1][2:] == bar[2:]:
            joined[-1] = joined[-1]._replace(end_ns=bar.end_ns)
        else:
            joined.append(bar)
    return joined


class HostLanes:
    def __init__(self, clips: Iterable[Clip]) -> None:
        self._measured = {clip: _measured(clip) for clip in clips}
        self._stretches = {x: list(_stretches(x, bars)) for x, bars in self._measured.items()}
        self._seen: dict[_Between | None, Counter[SpanLabel]] = defaultdict(Counter)
        for stretch in (x for own in self._stretches.values() for x in own if x.between):
            self._seen[stretch.between].update(each.label for each in stretch.samples)
        self._lanes: dict[Clip, list[HostBar]] = {}

    def _filled(self, stretch: _Stretch) -> Iterator[HostBar]:
        """Next to a measured bar, a sample also stands for the time up to that bar."""
        start_ns, end_ns, between, samples = stretch
        if not samples and self._seen[between]:
            yield HostBar(start_ns, end_ns, self._seen[between].most_common(1)[0][0], "borrowed")
        for index, sample in enumerate(samples):
            first_ns = start_ns if between and not index else max(start_ns, sample.start_ns)
            is_last = between and index == len(samples) - 1
            last_ns = end_ns if is_last else min(end_ns, sample.end_ns)
            if first_ns < last_ns:
                yield sample._replace(start_ns=first_ns, end_ns=last_ns)

    def of(self, clip: Clip) -> list[HostBar]:
        """In order. Time of which nothing is known has no bar."""
        if clip not in self._lanes:
            sampled = (bar for each in self._stretches[clip] for bar in self._filled(each))
            self._lanes[clip] = _joined([*self._measured[clip], *sampled])
        return self._lanes[clip]

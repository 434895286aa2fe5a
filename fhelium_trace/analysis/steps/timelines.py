"""The run's timelines: one for each region that repeats, and one for a loop that has none."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ...data.clips import Clip, is_work
from ...data.layout import SpanKind
from ...data.model import RunData
from ...data.run_times import main_role
from ..profile import steady_ms
from ..run_analysis import Analysis
from ..stats import RegionStats
from .choice import Pass, Step, chosen_steps
from .host_lane import HostLanes
from .loop import Anchor, anchor_of, passes_of
from .picture import Picture, picture_of

_LEAST_CALLS = 3
_SAME_STEP_SHARE = 0.9  # a region whose call is this much of a loop's pass shows that loop
_AROUND_SHARE = 0.8  # of the steady time, for a region that is around the loop or its body
_MISSED_SHARE = 0.1


class Timeline(NamedTuple):
    region: RegionStats | None  # None for the loop
    steps: Sequence[Step]
    median_ns: float | None = None  # None if the loop's passes could not be told apart
    anchor: Anchor | None = None
    inside: RegionStats | None = None  # the region whose calls hold the loop


class Timelines:
    def __init__(self, run: RunData, analysis: Analysis) -> None:
        self._run, self._analysis = run, analysis

    @cached_property
    def _host_lanes(self) -> HostLanes:
        return HostLanes(self._run.clips)

    def picture(self, of: Pass, end_ns: int, grain_ns: int = 0) -> Picture:
        host = self._host_lanes.of(of.clip)
        return picture_of(of, end_ns, host, has_gpu=self.has_gpu, grain_ns=grain_ns)

    @cached_property
    def has_gpu(self) -> bool:
        return any(is_work(clip.spans).any() for clip in self._run.clips)

    def _of_regions(self) -> Iterator[Timeline]:
        """A region's calls are also in the clips that were kept for others. A first call is
        set-up."""
        paths = self._analysis.shown_paths
        passes: dict[object, list[Pass]] = defaultdict(list)
        timed = self._run.journal[self._run.journal["device_ns"] > 0]
        device_ns = {x[:2]: x[2] for x in timed[["ended_ns", "extent_ns", "device_ns"]].tolist()}
        for clip in self._run.clips:
            calls = clip.spans[(clip.spans["kind"] == SpanKind.CALL) & (clip.spans["detail"] > 0)]
            columns = calls[["start_ns", "end_ns", "detail", "filled", "place"]]
            for start, end, number, filled, at in columns.tolist():
                if region := clip.labels[at].region:
                    span_ns = device_ns.get((end, end - start), 0)
                    call = Pass(clip, start, end, number, span_ns, filled)
                    passes[paths.get(region), region.key].append(call)
        for stats in self._analysis.regions:
            own = passes.get((stats.path, stats.key))
            if own and stats.host and stats.calls >= _LEAST_CALLS:
                median_ns = max(1, stats.host.p50_ms * 1e6)
                usual_ns = stats.device.p50_ms * 1e6 if stats.device else 0
                if steps := chosen_steps(own, median_ns, usual_ns):
                    yield Timeline(stats, steps, median_ns)

    def _steady_share(self, clip: Clip, by_line_ms: Mapping[tuple[str, int], float]) -> float:
        """How much of the run's steady work is on the clip's lines."""
        lines = {label.source[:2] for label in clip.labels}
        return round(sum(by_line_ms.get(x, 0) for x in lines) / (sum(by_line_ms.values()) or 1), 1)

    def _of_loop(self) -> Timeline | None:
        """Without samples, nothing tells set-up from steady work."""
        role = main_role(self._run.processes)
        by_line_ms: dict[tuple[str, int], float] = defaultdict(float)
        for row in self._analysis.profile:
            if row.thread == "main" and row.line:
                by_line_ms[row.file, row.line] += steady_ms(row)
        clips = [each for each in self._run.clips if each.region is None and each.role == role]
        shares = {each: self._steady_share(each, by_line_ms) for each in clips}
        steady = [x for x in clips if shares[x] or not self._analysis.profiler.has_samples]
        steady.sort(key=lambda x: (-shares[x], x.is_slow, x.grain_ns, -x.until_ns))
        steady = [each for each in steady if 2 * shares[each] >= shares[steady[0]]]
        for clip in steady:
            if (anchor := anchor_of(clip)) and passes_of(clip, anchor):
                passes = [x for each in clips for x in passes_of(each, anchor)]
                lengths = {(x.clip.process, x.start_ns): x.host_ns for x in passes}
                median_ns = statistics.median_low(lengths.values())
                if steps := chosen_steps(passes, median_ns):
                    return Timeline(None, steps, median_ns, anchor)
        stretches = (Pass(x, x.from_ns, x.until_ns) for x in steady if shares[x])
        return next((Timeline(None, [Step("stretch", each)]) for each in stretches), None)

    @cached_property
    def all(self) -> list[Timeline]:
        """The heaviest regions first. A loop comes before them, unless it is inside one."""
        found, loop = sorted(self._of_regions(), key=_weight, reverse=True), self._of_loop()
        if not loop:
            return found
        whole_ms = self._analysis.wall_ms - (self._analysis.setup_ms or 0)
        mains = {(each["id"], each["pid"]) for each in self._run.processes}
        own = [x for x in found if ((at := x.steps[0].of.clip).process, at.thread) in mains]
        around = [x for x in own if x.region and _host_ms(x.region) >= _AROUND_SHARE * whole_ms]
        if not loop.median_ns:
            return found if around else [*found, loop]
        ratios = [(each.median_ns or 0) / loop.median_ns for each in own]
        if any(_SAME_STEP_SHARE <= each <= 1 / _SAME_STEP_SHARE for each in ratios):
            return found
        outer = [x.region for x in around if (x.median_ns or 0) > loop.median_ns]
        return [
            *around,
            loop._replace(inside=outer[-1] if outer else None),
            *(x for x in found if x not in around),
        ]

    @property
    def missing(self) -> list[RegionStats]:
        """The regions that repeat and take much time, but of which no step was kept."""
        shown = {(x.region.path, x.region.key) for x in self.all if x.region}
        return [
            each
            for each in self._analysis.regions
            if each.calls >= _LEAST_CALLS
            and (each.run_share or 0) >= _MISSED_SHARE
            and (each.path, each.key) not in shown
        ]


def _host_ms(region: RegionStats) -> float:
    return region.host.total_ms if region.host else 0


def _weight(timeline: Timeline) -> float:
    region = timeline.region
    assert region and region.host
    device_ms = region.device.mean_ms if region.device else 0
    return region.calls * max(region.host.mean_ms, device_ms)

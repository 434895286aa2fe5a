"""What timeline.js is given. Times are microseconds from a step's start."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ...analysis.stats import Finding
from ...analysis.steps.choice import Step
from ...analysis.steps.host_lane import HostBar
from ...analysis.steps.picture import CallBar, Gap, Picture, WorkBar
from ...analysis.steps.timelines import Timeline, Timelines
from ...analysis.units import counted, duration, listed, percent
from ...analysis.words import full_name, printable
from ...data.clips import SpanLabel
from ...runtime.sources import Source
from .. import step_words as words
from ..view import Report

_MOST_BARS, _MOST_TIMELINES = 12_000, 100  # so that the page stays small
_COLUMNS, _MOST_CALL_ROWS = 500, 10
_QUEUED_SHARE = 0.8  # of what is shown
_MOST_MEANWHILE = 3
_Place = dict[str, Any]  # a timeline, one of its steps, and perhaps a bar


class StepsContent:
    def __init__(self, report: Report) -> None:
        self._report, self._timelines = report, Timelines(report.run, report.analysis)
        self._texts: dict[str, int] = {"": 0}
        self._lines: dict[Source, int] = {}
        self._places: dict[tuple[object, bool], _Place] = {}
        self._data: list[dict[str, Any]] = []
        wanted = [
            each
            for each in self._timelines.all
            if (each.region is None and not report.view.selects)
            or (each.region and (each.region.path, each.region.key) in report.unjudged)
        ]
        self._room = _MOST_BARS
        for timeline in wanted[:_MOST_TIMELINES]:
            if steps := list(self._steps(timeline)):
                self._data.append({"name": words.timeline_name(timeline), "steps": steps})
        self._left_out = len(wanted) - len(self._data)

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _line(self, label: SpanLabel) -> int:
        """0 is none."""
        return (
            self._lines.setdefault(label.source, len(self._lines) + 1) if label.source.line else 0
        )

    def _steps(self, timeline: Timeline) -> Iterator[dict[str, Any]]:
        region = (timeline.region.path, timeline.region.key) if timeline.region else None
        numbers = itertools.count()
        for step in timeline.steps:
            _, start_ns, host_end_ns, *_ = step.of
            end_ns = step.of.work_end_ns()
            picture = self._timelines.picture(step.of, end_ns, (end_ns - start_ns) // _COLUMNS)
            rows: list[Sequence[object]] = [picture.calls, picture.host, picture.gaps]
            rows += (lane.bars for lane in picture.gpu)
            if (bars := sum(map(len, rows))) <= self._room:
                self._room -= bars
                place = {"timeline": len(self._data), "step": next(numbers), "bar": None}
                self._note_places(place, region, step, picture)
                yield {
                    "name": words.step_name(step),
                    "words": " ".join(self._sentences(timeline, step, picture, end_ns - start_ns)),
                    "length": (end_ns - start_ns) / 1e3,
                    "hostEnd": (host_end_ns - start_ns) / 1e3,
                    "queued": (_queued_ns(step, picture) or 0) / 1e3,
                    "lanes": list(self._lanes(step, picture)),
                }

    def _sentences(
        self, timeline: Timeline, step: Step, picture: Picture, length_ns: int
    ) -> Iterator[str]:
        clip, processes = step.of.clip, self._report.run.processes
        yield words.step_words(timeline, step)
        at_ns = max(0, step.of.start_ns - self._report.analysis.origin_ns)
        when = f"It began {duration(at_ns)} into the run"
        process = next((each for each in processes if each["id"] == clip.process), None)
        if process and process["rank"] is not None:
            when += f", on rank {process['rank']}"
        yield when + (", in a worker." if clip.role == "worker" else ".")
        if not step.of.has_all_work:
            yield "Some of its work ran after the time shown."
        if queued_ns := _queued_ns(step, picture):
            yield f"Its work began only after {duration(queued_ns)}, behind that of earlier steps."
        if picture.idle_ns is None and self._timelines.has_gpu:
            yield "The GPU's work was not recorded here."
        elif picture.unknown and not picture.idle_ns:
            yield "Some of the GPU's work was not seen, so its idle time is not known."
        elif picture.idle_ns == 0:
            yield "The GPU had work throughout."
        elif picture.idle_ns:
            share = f"{percent(picture.idle_ns / length_ns)} of the {duration(length_ns)} shown"
            bound = "at least " if picture.unknown else "about " if clip.is_estimate else ""
            yield f"The GPU was idle for {bound}{duration(picture.idle_ns)}, {share}."
        if picture.gpu and clip.is_estimate:
            yield "The GPU's times are estimates; mode exact measures each kernel."
        if hidden := sum(map(len, _call_rows(step, picture)[_MOST_CALL_ROWS:])):
            yield f"The regions' lanes leave out {counted(hidden, 'call')}."
        if clip.grain_ns:
            grain = duration(clip.grain_ns)
            yield f"Work is joined into bars of up to {grain}, and shorter calls are left out."

    def _meanwhile(self, gap: Gap) -> list[list[float]]:
        """Each has the numbers of a name, a line and a remark, and what the host did has a time."""
        found: list[list[float]] = [
            [
                self._text(label.cause if label.source.line else words.host_name(label)),
                self._line(label),
                self._text(words.host_words(label, evidence)),
                round(ns / 1e3, 1),
            ]
            for label, evidence, ns in gap.meanwhile[:_MOST_MEANWHILE]
        ]
        if work := gap.next_work:
            found.append(
                [self._text(f"Ended by {words.work_name(work)}"), self._line(work.label), 0]
            )
        return found

    def _lanes(self, step: Step, picture: Picture) -> Iterator[dict[str, Any]]:
        """A bar is its start and end, the numbers of its looks, name, line and remark, and how much
        of it is filled. The first word of its looks is its colour."""
        origin_ns, is_estimate = step.of.start_ns, step.of.clip.is_estimate

        def bar(span: Sequence[Any], looks: str, name: str, line: int, remark: str) -> list[Any]:
            times = (round((ns - origin_ns) / 1e3, 1) for ns in span[:2])
            filled = round(getattr(span, "filled", 1), 2)
            return [*times, self._text(looks), self._text(name), line, self._text(remark), filled]

        for depth, calls in enumerate(_call_rows(step, picture)[:_MOST_CALL_ROWS]):
            paths = self._report.analysis.shown_paths
            names = (full_name(paths.get(x.region, ("?",))[-1:], x.region.key) for x in calls)
            bars = [
                bar(x, "call", printable(name), 0, f"call {x.number:,}" if x.number else "set-up")
                for x, name in zip(calls, names, strict=True)
            ]
            yield {"name": "" if depth else "regions", "bars": bars}
        if picture.host:
            bars = [
                bar(
                    x,
                    f"{x.label.cause} on-host" + ("" if x.evidence == "measured" else " estimated"),
                    words.host_name(x.label),
                    self._line(x.label),
                    words.host_words(x.label, x.evidence),
                )
                for x in picture.host
            ]
            yield {"name": "host", "bars": bars}
        for lane in picture.gpu:
            looks = ("copy" if lane.has_copies else "kernel") + (
                " estimated" if is_estimate else ""
            )
            bars = [
                bar(
                    x,
                    looks + ("" if x.is_own else " foreign"),
                    words.work_name(x),
                    self._line(x.label),
                    words.work_words(x),
                )
                for x in lane.bars
            ]
            yield {"name": lane.name, "bars": bars}
        if picture.idle_ns is not None:
            looks = "idle estimated" if is_estimate else "idle"
            bars = [
                [*bar(x, looks, words.gap_name(x), 0, ""), self._meanwhile(x)] for x in picture.gaps
            ]
            unknown = "not known", 0, "the GPU may have had work that was not seen"
            bars += [bar(x, "unknown", *unknown) for x in picture.unknown]
            yield {"name": "GPU idle", "bars": sorted(bars, key=lambda x: x[0])}

    def _notes(self) -> Iterator[str]:
        if self._left_out:
            more = counted(self._left_out, "more timeline")
            yield f"There is no room here for {more}. The Perfetto trace has all that was kept."
        missing = (x for x in self._timelines.missing if (x.path, x.key) in self._report.unjudged)
        if names := [printable(full_name(each.path, each.key)) for each in missing]:
            yield f"No whole call was kept of: {listed(names)}."

    def data(self) -> dict[str, Any]:
        lines = map(self._report.place_and_text, self._lines)
        return {
            "timelines": self._data,
            "texts": list(self._texts),
            "lines": [None, *lines],
            "notes": list(self._notes()),
        }

    def _note_places(self, place: _Place, region: object, step: Step, picture: Picture) -> None:
        """Of the step's region, and of each line's longest bar on the host and on the GPU."""
        own = [bar for lane in picture.gpu for bar in lane.bars if bar.is_own]
        found: dict[object, _Place] = {region: place}
        start_ns = step.of.start_ns
        bars: list[tuple[HostBar | WorkBar, bool]] = [
            *((x, False) for x in picture.host if x.start_ns < step.of.end_ns),
            *((x, True) for x in own),
        ]
        for bar, on_gpu in sorted(bars, key=lambda x: x[0].end_ns - max(start_ns, x[0].start_ns)):
            start = round((bar.start_ns - start_ns) / 1e3, 1)
            mark = {"start": start, "line": self._line(bar.label), "onGpu": on_gpu}
            found[bar.label.source[:2], on_gpu] = place | {"bar": mark}
        for key, each in found.items():
            self._places.setdefault((key, step.kind.startswith("slow")), each)

    def place_of(self, finding: Finding) -> _Place | None:
        """The first step that has its line, or else one of its region. A slow step is preferred for
        stalls, and a typical one for all else."""
        lines = [((x.file, x.line), finding.cause == "kernel") for x in finding.lines[:1] if x.line]
        is_slow = finding.kind == "stalls"
        keys = itertools.product([*lines, (finding.path, finding.key)], (is_slow, not is_slow))
        return next((self._places[key] for key in keys if key in self._places), None)


def _call_rows(step: Step, picture: Picture) -> list[list[CallBar]]:
    """Each call goes into the first row that is free. Those around the step are left out: a clip
    has them only if they ended soon after."""
    rows: list[list[CallBar]] = []
    own = step.of.start_ns, step.of.end_ns
    inner = (x for x in picture.calls if x[:2] == own or not x[0] <= own[0] <= own[1] <= x[1])
    for call in sorted(inner, key=lambda each: (max(own[0], each.start_ns), -each.end_ns)):
        if row := next((each for each in rows if each[-1].end_ns <= call.start_ns), None):
            row.append(call)
        else:
            rows.append([call])
    return rows


def _queued_ns(step: Step, picture: Picture) -> int | None:
    """How long it took until its work began, if that is most of what is shown."""
    own = [bar for lane in picture.gpu for bar in lane.bars if bar.is_own]
    first_ns = min((bar.start_ns for bar in own), default=0)
    waited_ns, length_ns = first_ns - step.of.end_ns, step.of.work_end_ns() - step.of.start_ns
    return first_ns - step.of.start_ns if waited_ns > _QUEUED_SHARE * length_ns else None

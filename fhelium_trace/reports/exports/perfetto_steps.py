"""The timelines' lanes as slices of the Perfetto trace, for all that the run's clips hold."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...analysis.steps.choice import Pass
from ...analysis.steps.picture import Picture, uncovered
from ...analysis.steps.timelines import Timelines
from ...analysis.words import full_name, printable
from ...data.clips import Clip, SpanLabel
from ...runtime.sources import shown_place
from .. import step_words as words
from ..view import Report


class StepSlice(NamedTuple):
    process: str
    lane: tuple[int, str]  # its place among the lanes, and its name
    start_ns: int
    end_ns: int
    name: str
    arguments: dict[str, Any]


_Bar = tuple[tuple[int, str], tuple[Any, ...], str, dict[str, Any]]


def _line(label: SpanLabel) -> dict[str, str]:
    return {"line": printable(shown_place(label.source))} if label.source.line else {}


def _host_bars(report: Report, clip: Clip, picture: Picture) -> Iterator[_Bar]:
    thread = f"steps: thread {clip.thread}"
    for call in picture.calls:
        path, key = report.analysis.shown_paths.get(call.region, ()), call.region.key
        if (path, key) in report.unjudged:
            name = printable(full_name(path[-1:], key))
            yield (0, f"{thread}, regions"), call, name, {"number": call.number}
    for bar in picture.host:
        arguments = _line(bar.label) | {"evidence": words.host_words(bar.label, bar.evidence)}
        yield (1, f"{thread}, host"), bar, words.host_name(bar.label), arguments


def _gpu_bars(clip: Clip, picture: Picture) -> Iterator[_Bar]:
    estimated = {"estimated": bool(clip.is_estimate)}
    for lane in picture.gpu:
        for work in lane.bars:
            more = {"full_name": printable(work.name), "pieces": work.pieces, "filled": work.filled}
            more |= {"bytes": work.copied_bytes * work.pieces} if work.copied_bytes else {}
            arguments = _line(work.label) | estimated | more
            yield (2, f"steps: {lane.name}"), work, words.work_name(work), arguments
    for gap in picture.gaps:
        labels = [label for label, *_ in gap.meanwhile[:1]]
        name = ": ".join([words.gap_name(gap), *map(words.host_name, labels)])
        yield (3, "steps: GPU idle"), gap, name, estimated | next(map(_line, labels), {})
    for span in picture.unknown:
        yield (3, "steps: GPU idle"), span, "not known", {}


def _fresh(covered: list[tuple[int, int]], clip: Clip) -> list[tuple[int, int]]:
    parts = list(uncovered(covered, clip.from_ns, clip.until_ns))
    covered += parts
    return parts


def _pieces(report: Report) -> Iterator[tuple[StepSlice, bool]]:
    """Clips overlap, so each time is taken from the finest clip that has it. Each piece comes with
    whether it may go on from another clip's."""
    picture_of = functools.lru_cache(4)(Timelines(report.run, report.analysis).picture)
    covered: dict[tuple[str, int | None], list[tuple[int, int]]] = defaultdict(list)
    for clip in sorted(report.run.clips, key=lambda each: (each.grain_ns, -each.length_ns)):
        for thread in (clip.thread, None):
            for start_ns, end_ns in _fresh(covered[clip.process, thread], clip):
                picture = picture_of(Pass(clip, start_ns, end_ns), end_ns)
                bars = (
                    _gpu_bars(clip, picture)
                    if thread is None
                    else _host_bars(report, clip, picture)
                )
                for lane, (first_ns, last_ns, *_), name, arguments in bars:
                    times = max(start_ns, first_ns), min(end_ns, last_ns)
                    yield (
                        StepSlice(clip.process, lane, *times, name, arguments),
                        first_ns <= start_ns,
                    )


def step_slices(report: Report) -> list[StepSlice]:
    slices: list[StepSlice] = []
    ending: dict[tuple[object, ...], int] = {}
    for piece, may_go_on in sorted(_pieces(report), key=lambda each: each[0].start_ns):
        key = piece.process, piece.lane, piece.name, piece.arguments.get("number")
        if may_go_on and (at := ending.pop((*key, piece.start_ns), None)) is not None:
            slices[at] = slices[at]._replace(end_ns=piece.end_ns)
        else:
            at = len(slices)
            slices.append(piece)
        ending[(*key, piece.end_ns)] = at
    return slices

"""Reads a live store's clips."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.sources import OWN_WORK, UNKNOWN, Source, loops_of
from . import checks, layout
from .clips import SPAN, STORED_FIELDS, Clip, SpanLabel, Spans
from .identities import RegionId
from .layout import Code, Doing, Kind, SpanKind
from .live_activity import UNNAMED_KERNELS
from .live_profile import StoredStacks, records_of
from .profile import callers_of
from .run_times import role_of

_SPANS_CELL = [("serial", "<u8"), ("spans", SPAN, layout.SPANS_A_CELL)]


class Labeller:
    """Gives a store's numbers their meaning."""

    def __init__(
        self,
        regions: Mapping[int, RegionId],
        stored: StoredStacks,
        sources: Mapping[int, Source],
        kernels: Mapping[int, str],
    ) -> None:
        self.regions, self._sources, self._kernels = regions, sources, kernels
        _, self._stacks, self._numbers = stored
        self._of_stack = functools.cache(self._label_of_stack)
        self._loops_of = functools.cache(loops_of)

    def _label_of_stack(self, stack: int) -> SpanLabel:
        stacks = self._stacks
        frames = map(stacks.frame, callers_of(stacks.profile, stacks.blamed(stack)))
        own = [each for each in frames if each.owner == Code.USERS]
        return SpanLabel(
            stacks.source(stack),
            lines=tuple(each.source.line for each in own),
            loops=tuple(len(each.loops) for each in own),
        )

    @functools.cached_property
    def _stack_in(self) -> dict[tuple[str, str], int]:
        blamed = sorted({facts.blamed for facts in self._stacks.facts}, reverse=True)
        sources = ((self._stacks.frame(each).source, each) for each in blamed)
        return {(source.file, source.function): each for source, each in sources}

    def _of_source(self, source: Source) -> SpanLabel:
        """A CUDA call has only its line. Any stack that ends in its function gives its callers."""
        if not source.line:
            return SpanLabel(source)
        outer = self._of_stack(self._stack_in.get((source.file, source.function), 0))
        loops = len(self._loops_of(source.file, source.stamp).get(source.line, ()))
        return SpanLabel(
            source, lines=(*outer.lines[:-1], source.line), loops=(*outer.loops[:-1], loops)
        )

    def label(self, kind: int, place: int, doing: int, kernel: int) -> SpanLabel:
        if kind == SpanKind.CALL:
            return SpanLabel(region=self.regions.get(place))
        if (kind, doing) == (SpanKind.CUDA_CALL, Doing.HASHING):
            return SpanLabel(OWN_WORK, "cpu")
        if kind in (SpanKind.CUDA_CALL, SpanKind.COPY):
            label = self._of_source(self._sources.get(place, UNKNOWN))
            cause = self._stacks.cause(0, doing) if kind == SpanKind.CUDA_CALL else ""
            return label._replace(cause=cause)
        label = self._of_stack(stack := self._numbers.get(place, 0))
        if kind == SpanKind.SAMPLE:
            inside = self._stacks.inside(stack) or ""
            return label._replace(cause=self._stacks.cause(stack, doing), inside=inside)
        name = self._kernels.get(kernel, UNNAMED_KERNELS) if kind == SpanKind.KERNEL else ""
        return label._replace(inside=name)


def _stored(cells: NDArray[np.void]) -> Iterator[tuple[Any, Spans]]:
    """Each clip's head and spans, unless it was being replaced. A serial is used only once."""
    cells = cells[(cells["kind"] == Kind.CLIP) | (cells["kind"] == Kind.SPANS)]
    cells = cells[cells["part"].argsort(kind="stable")]
    pieces = records_of(cells, Kind.SPANS, _SPANS_CELL, 1)
    for head in records_of(cells, Kind.CLIP, layout.CLIP_HEAD_FIELDS, 1):
        spans = pieces["spans"][pieces["serial"] == head["serial"]].ravel()[: head["spans"]]
        if head["serial"] and len(spans) == head["spans"] > 0:
            yield head, spans


def read_clips(
    cells: NDArray[np.void], process: Mapping[str, Any], labeller: Labeller
) -> list[Clip]:
    clips, label = [], functools.cache(labeller.label)
    for head, spans in _stored(cells):
        kernels = np.where(spans["kind"] == SpanKind.KERNEL, spans["detail"], 0)
        keys = zip(
            *(x.tolist() for x in (spans["kind"], spans["place"], spans["doing"], kernels)),
            strict=True,
        )
        places: dict[tuple[int, ...], int] = {}
        spans["place"] = [places.setdefault(key, len(places)) for key in keys]
        clip = Clip(
            process["id"],
            role_of(process),
            **{name: head[name].item() for name in STORED_FIELDS},
            region=labeller.regions.get(head["owner"]),
            spans=spans,
            labels=[label(*key) for key in places],
        )
        if clip.region or head["owner"] == layout.PROCESS:
            with contextlib.suppress(ValueError):  # the store was copied as the clip changed
                clips.append(checks.checked_clip(clip))
    return clips

"""Clips: short stretches of a run, with all that one thread and the GPUs did in them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.core_thresholds import SAMPLE_PERIOD_NS
from ..runtime.sources import UNKNOWN, Source
from . import layout
from .identities import RegionId
from .layout import SpanKind
from .run_times import span_of_run_ns

SPAN = np.dtype(layout.SPAN_RECORD_FIELDS)
Spans = NDArray[np.void]
STORED_FIELDS = [x for x, _ in layout.CLIP_HEAD_FIELDS if x not in ("serial", "owner", "spans")]
# However many processes are merged. One process stays within all three.
_MOST_TYPICAL, _MOST_SLOW = layout.TYPICAL_LOOP_CLIPS, layout.LOOP_CLIPS - layout.TYPICAL_LOOP_CLIPS
_MOST_OWNERS = 12


class SpanLabel(NamedTuple):
    """What a span was."""

    source: Source = UNKNOWN
    cause: str = ""  # of a sample or a CUDA call
    inside: str = ""  # a sample's library function, or a kernel's name
    lines: tuple[int, ...] = ()  # of the user's frames, outermost first
    loops: tuple[int, ...] = ()  # how many loop statements are around each of those lines
    region: RegionId | None = None  # of a call


@dataclass(frozen=True, eq=False)
class Clip:
    """As a ClipHead in layout.py. A span's `place` is an index of `labels`."""

    process: str  # its id
    role: str
    thread: int
    from_ns: int
    until_ns: int
    gpu_from_ns: int
    gpu_until_ns: int
    grain_ns: int
    is_estimate: int
    is_slow: int
    region: RegionId | None  # None if it was kept for the main thread's loop
    spans: Spans
    labels: Sequence[SpanLabel]

    @property
    def length_ns(self) -> int:
        return self.until_ns - self.from_ns

    @cached_property
    def finished_until_ns(self) -> int:
        """The work that its thread launched before then ends within the clip."""
        late = self.spans[is_threads(self) & (self.spans["end_ns"] > self.until_ns)]
        return int(late["moment_ns"].min(initial=self.until_ns + 1))


def is_work(spans: Spans) -> NDArray[np.bool_]:
    return np.asarray((spans["kind"] >= SpanKind.KERNEL) & (spans["kind"] < SpanKind.UNKNOWN))


def is_threads(clip: Clip) -> NDArray[np.bool_]:
    """Which spans are work that the clip's thread launched, or that a library's own thread did."""
    has_no_line = np.array([not each.source.line for each in clip.labels])[clip.spans["place"]]
    return np.asarray(is_work(clip.spans) & ((clip.spans["thread"] == clip.thread) | has_no_line))


def _best(clips: Sequence[Clip]) -> list[Clip]:
    """The longest slow clips, and the latest typical ones."""
    slow = sorted((x for x in clips if x.is_slow), key=lambda x: (x.length_ns, x.process))
    typical = sorted((x for x in clips if not x.is_slow), key=lambda x: (x.until_ns, x.process))
    return slow[-_MOST_SLOW:] + typical[-_MOST_TYPICAL:]


def merge_clips(clips: Iterable[Clip]) -> list[Clip]:
    """Workers' clips go first, and then those of the regions with the shortest calls."""
    owners: dict[tuple[str, RegionId | None], list[Clip]] = defaultdict(list)
    for clip in clips:
        owners[clip.role, clip.region].append(clip)
    kept = sorted(
        map(_best, owners.values()),
        key=lambda own: (own[0].role == "worker", -max(each.length_ns for each in own)),
    )
    return [clip for own in kept[:_MOST_OWNERS] for clip in own]


def sample_period_ns(clips: Iterable[Clip]) -> float:
    """The mean time between the samples of a running thread, which grows on a busy machine."""
    spans = np.concatenate([np.zeros(0, SPAN), *(clip.spans for clip in clips)])
    own = spans[(spans["kind"] == SpanKind.SAMPLE) & (spans["doing"] == layout.Doing.RUNNING)]
    mean_ns = (own["end_ns"] - own["start_ns"]).sum(dtype=float) / max(1, own["count"].sum())
    return max(SAMPLE_PERIOD_NS, float(mean_ns))


def clips_since(clips: Iterable[Clip], processes: Iterable[Mapping[str, Any]]) -> list[Clip]:
    """Their parts from their processes' starts on."""
    starts = {each["id"]: span_of_run_ns([each])[0] for each in processes}
    cut = (replace(x, from_ns=max(x.from_ns, starts.get(x.process, 0))) for x in clips)
    return [each for each in cut if each.length_ns > 0]

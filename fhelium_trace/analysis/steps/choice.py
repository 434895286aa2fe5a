"""Which of the steps that the clips hold are shown: a typical one, and the slowest."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...data.clips import Clip
from .picture import is_threads

_TYPICAL_RATIO = 1.5  # a step that is further from the median is not called typical
_SLOW_RATIO, _MOST_SLOW = 1.2, 3
_ALIKE_RATIO = 0.03  # steps within this of the median are equally typical


class Pass(NamedTuple):
    """A call of a region, or a pass of a loop."""

    clip: Clip
    start_ns: int
    end_ns: int
    number: int | None  # of a call, from 0
    gpu_ns: float  # of the work that it launched

    @property
    def host_ns(self) -> int:
        return self.end_ns - self.start_ns

    def work_end_ns(self) -> int:
        """When both it and its work had ended, as far as the clip goes."""
        work = self.clip.spans[is_threads(self.clip)]
        own = work[(work["moment_ns"] >= self.start_ns) & (work["moment_ns"] <= self.end_ns)]
        return min(self.clip.until_ns, int(own["end_ns"].max(initial=self.end_ns)))


class Step(NamedTuple):
    kind: Literal["typical", "slow", "slow on the GPU", "stretch"]
    of: Pass


def passes_in(clip: Clip, bounds: Sequence[tuple[int, int, int | None]]) -> list[Pass]:
    """From each one's start, end and number. Only those that the clip holds whole."""
    work = clip.spans[is_threads(clip)]
    work = work[work["moment_ns"].argsort()]
    busy_ns = np.append(
        0, ((work["end_ns"] - work["start_ns"]) * work["filled"].astype(float)).cumsum()
    )
    starts, ends = np.array([each[:2] for each in bounds], np.int64).reshape(-1, 2).T
    moments = work["moment_ns"]
    own_ns = busy_ns[moments.searchsorted(ends, "right")] - busy_ns[moments.searchsorted(starts)]
    return [
        Pass(clip, start_ns, end_ns, number, gpu_ns)
        for (start_ns, end_ns, number), gpu_ns in zip(bounds, own_ns.tolist(), strict=True)
        if clip.from_ns <= start_ns < end_ns <= clip.until_ns
    ]


def _is_same(one: Pass, other: Pass) -> bool:
    return (one.clip.process, one.start_ns) == (other.clip.process, other.start_ns)


def chosen_steps(passes: Sequence[Pass], median_ns: float) -> list[Step]:
    """Several clips may hold one pass. The finest of them shows it, and of those the longest."""

    def oddness(each: Pass) -> float:
        return max(each.host_ns / median_ns, median_ns / each.host_ns)

    passes = sorted(passes, key=lambda x: (x.clip.grain_ns, -x.gpu_ns, -x.clip.until_ns))
    usual = [each for each in passes if oddness(each) <= _TYPICAL_RATIO]
    usual_gpu_ns = float(np.median([each.gpu_ns for each in usual or passes] or [0]))
    usual = [each for each in usual if each.gpu_ns <= _SLOW_RATIO * usual_gpu_ns] or usual
    usual.sort(key=lambda each: max(oddness(each), 1 + _ALIKE_RATIO))
    steps = [Step("typical", each) for each in usual[:1]]
    for each in sorted(passes, key=lambda each: -max(each.host_ns, each.gpu_ns)):
        is_slow = each.host_ns > _SLOW_RATIO * median_ns and each.host_ns >= each.gpu_ns
        is_slow_on_gpu = each.gpu_ns > _SLOW_RATIO * max(usual_gpu_ns, median_ns)
        if sum(x.kind != "typical" for x in steps) == _MOST_SLOW:
            break
        if (is_slow or is_slow_on_gpu) and not any(_is_same(each, x.of) for x in steps):
            steps.append(Step("slow" if each.host_ns >= each.gpu_ns else "slow on the GPU", each))
    return steps

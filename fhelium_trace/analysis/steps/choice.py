"""Which of the steps that the clips hold are shown: a typical one, and the slowest."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ...data.clips import Clip, is_threads

_TYPICAL_RATIO = 1.5  # a step that is further from the median is not called typical
_SLOW_RATIO, _MOST_SLOW = 1.2, 3
_ALIKE_RATIO = 1.02  # steps this near to the median are equally typical,
_MOST_ALIKE = 50  # and of this many, the one whose work ends soonest is shown
Kind = Literal["typical", "slow", "slow on the GPU", "stretch"]


class Pass(NamedTuple):
    """A call of a region, or a pass of a loop."""

    clip: Clip
    start_ns: int
    end_ns: int
    number: int | None = None  # of a call, from 0
    device_ns: int = 0  # a call's device span, if the run has kept that
    running_share: float = 1  # less for a generator, which is suspended between its steps

    @property
    def host_ns(self) -> int:
        return max(1, round(self.running_share * (self.end_ns - self.start_ns)))

    @property
    def is_whole(self) -> bool:
        return self.clip.from_ns <= self.start_ns < self.end_ns <= self.clip.until_ns

    @property
    def has_all_work(self) -> bool:
        return self.end_ns < self.clip.finished_until_ns

    def work_end_ns(self) -> int:
        """When both it and its work had ended, as far as the clip goes."""
        work = self.clip.spans[is_threads(self.clip)]
        own = work[(work["moment_ns"] >= self.start_ns) & (work["moment_ns"] <= self.end_ns)]
        return min(self.clip.until_ns, int(own["end_ns"].max(initial=self.end_ns)))


class Step(NamedTuple):
    kind: Kind
    of: Pass

    @property
    def slow_ns(self) -> int:
        """Its time on the clock that its kind speaks of."""
        return self.of.device_ns if self.kind == "slow on the GPU" else self.of.host_ns


def chosen_steps(
    passes: Iterable[Pass], median_ns: float, device_median_ns: float = 0
) -> list[Step]:
    """Several clips may hold one pass. The finest of those that hold its work too shows it."""

    def oddness(each: Pass) -> float:
        return max(each.host_ns / median_ns, median_ns / each.host_ns, _ALIKE_RATIO)

    def rank(step: Step) -> tuple[float, ...]:
        return not step.of.has_all_work, step.of.clip.grain_ns, oddness(step.of), -step.of.start_ns

    def kind(each: Pass) -> Kind:
        if each.device_ns > _SLOW_RATIO * max(each.host_ns, device_median_ns):
            return "slow on the GPU"
        return "slow" if each.host_ns > _SLOW_RATIO * median_ns else "typical"

    best = sorted(passes, key=lambda each: (each.has_all_work, -each.clip.grain_ns))
    distinct = {(each.clip.process, each.start_ns): each for each in best if each.is_whole}
    steps = [Step(kind(each), each) for each in distinct.values()]
    typical = [x for x in steps if x.kind == "typical" and oddness(x.of) <= _TYPICAL_RATIO]
    typical.sort(key=rank)
    best_alike = [x for x in typical[:_MOST_ALIKE] if rank(x)[:-1] == rank(typical[0])[:-1]]
    shortest = sorted(best_alike, key=lambda x: (x.of.work_end_ns() - x.of.end_ns) // x.of.host_ns)
    slow = sorted((x for x in steps if x.kind != "typical"), key=lambda x: -x.slow_ns)
    return shortest[:1] + slow[:_MOST_SLOW]

"""From the times of replayed shapes to an answer: would an offload pay?"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..analysis.overflow import may_hold
from ..analysis.units import duration_ms, percent
from ..data.layout import Calls
from ..data.model import RegionData
from .shapes import ShapeCalls

WAYS = ("pageable", "pinned", "resident")
# Predictions can be off by a quarter, and a smaller gain would not repay the work anyway.
_WORTHWHILE_SPEEDUP = 1.25
_MOSTLY_REUSED = 0.5


class WayTimes(NamedTuple):
    pageable: float
    pinned: float
    resident: float


@dataclass(frozen=True)
class ShapeAdvice:
    """Times are of all its calls. A shape that was `left_out` has no predictions."""

    shape: str
    calls: int
    flops: float | None
    bytes: float
    reused_calls: int
    cpu_ms: float
    pageable_ms: float | None
    pinned_ms: float | None
    resident_ms: float | None
    pays: bool | None
    left_out: str | None

    def ms(self, way: str) -> float:
        """What was left out stays on the CPU."""
        predicted: float | None = getattr(self, f"{way}_ms")
        return self.cpu_ms if predicted is None else predicted


@dataclass(frozen=True)
class RoutineAdvice:
    name: str
    calls: int
    reused_calls: int
    cpu_ms: float
    pageable_ms: float | None
    pinned_ms: float | None
    resident_ms: float | None
    pays_from: str | None
    shapes: tuple[ShapeAdvice, ...]


@dataclass(frozen=True)
class Prediction:
    """docs/offloading.md says what each field means."""

    library: str
    library_version: str
    gpu: str
    wall_ms: float
    calls_at_once: float
    routines: tuple[RoutineAdvice, ...]
    predicted_wall_ms: Mapping[str, float]
    best_wall_ms: Mapping[str, float]
    worth_it: str | None
    conclusion: str


def shape_advice(calls: ShapeCalls, outcome: WayTimes | str, at_once: float) -> ShapeAdvice:
    """`outcome` is one call's times, or why there are none. One GPU takes its calls in turn."""
    known = calls.key, calls.calls, calls.flops or None, calls.bytes, calls.reused_calls
    cpu_ms = calls.cpu_ns / 1e6
    if isinstance(outcome, str):
        return ShapeAdvice(*known, cpu_ms, None, None, None, None, outcome)
    pageable, pinned, resident = (ns * calls.calls / 1e6 for ns in outcome)
    pays = pageable < cpu_ms / at_once
    return ShapeAdvice(*known, cpu_ms, pageable, pinned, resident, pays, None)


def _pays_from(shapes: Iterable[ShapeAdvice]) -> str | None:
    """The smallest shape that pays, and above which all do."""
    smallest = None
    replayed = (each for each in shapes if not each.left_out)
    for shape in sorted(replayed, key=lambda each: -(each.flops or each.bytes) / each.calls):
        if not shape.pays:
            break
        smallest = shape.shape
    return smallest


def _routine(name: str, shapes: Sequence[ShapeAdvice]) -> RoutineAdvice:
    def total(way: str) -> float | None:
        return None if all(x.left_out for x in shapes) else sum(x.ms(way) for x in shapes)

    return RoutineAdvice(
        name,
        sum(each.calls for each in shapes),
        sum(each.reused_calls for each in shapes),
        sum(each.cpu_ms for each in shapes),
        total("pageable"),
        total("pinned"),
        total("resident"),
        _pays_from(shapes),
        tuple(shapes),
    )


def _conclusion(
    wall_ms: float,
    importing_ms: float,
    best: Mapping[str, float],
    shapes: Sequence[ShapeAdvice],
    at_once: float,
    hidden_ms: float,
) -> tuple[str | None, str]:
    """The easiest way that is worth it, if any, and the same in words.

    The program's imports do not count against an offload.
    `hidden_ms` is the time of the calls past a limit on regions, all of which may be BLAS calls.
    """

    def change(way: str) -> str:
        return f"from {duration_ms(wall_ms)} to {duration_ms(best[way])}"

    def is_enough(ms: float) -> bool:
        return (ms - importing_ms) * _WORTHWHILE_SPEEDUP <= wall_ms - importing_ms

    cpu_ms = sum(each.cpu_ms for each in shapes)
    unknown_ms = sum(each.cpu_ms for each in shapes if each.left_out) / at_once + hidden_ms
    reused = sum(x.cpu_ms * x.reused_calls / x.calls for x in shapes) / (cpu_ms or 1)
    share = percent(cpu_ms / at_once / (wall_ms - importing_ms or 1))
    further = (
        " The same matrix is mostly used again, so upload it once."
        if reused >= _MOSTLY_REUSED
        else " The matrices mostly change between calls, so the code that makes them must move too."
    )
    way = next((each for each in WAYS if is_enough(best[each])), None)
    if way is None and not is_enough(wall_ms - cpu_ms / at_once - hidden_ms):
        after = ", imports aside" if importing_ms else ""
        return way, f"Not worth it: the calls that were seen take only {share} of the run{after}."
    if way is None and is_enough(best["resident"] - unknown_ms):
        left_out = duration_ms(unknown_ms)
        return way, f"Not known: the answer depends on {left_out} of calls that were left out."
    if way is None and best["resident"] == wall_ms:
        shape = "replayed shape" if hidden_ms else "shape"
        return way, f"Not worth it: no {shape} is faster on the GPU, even with the data resident."
    if way is None:
        text = f"Not worth it: even with the data resident, the run goes only {change(WAYS[2])}."
        return way, text
    if way == "resident":
        text = f"Worth it only if the data stays on the GPU: at best, the run goes {change(way)}."
        return way, text + further
    text = (
        f"Worth it: offloading the shapes that pay takes the run {change(way)}, even with copies."
        if way == "pageable"
        else f"Worth it with pinned memory: the shapes that pay then take the run {change(way)}."
    )
    if best["resident"] * _WORTHWHILE_SPEEDUP <= best[way]:
        resident = duration_ms(best["resident"])
        text += f" With the data resident, it takes {resident} at best.{further}"
    return way, text


def predict(
    about: tuple[str, str, str],
    wall_ms: float,
    importing_ms: float,
    at_once: float,
    outcomes: Mapping[ShapeCalls, WayTimes | str],
    overflow: RegionData | None = None,
) -> Prediction:
    """`about` is the library, its version and the GPU."""
    by_routine = defaultdict(list)
    for calls, outcome in outcomes.items():
        by_routine[calls.routine].append(shape_advice(calls, outcome, at_once))
    routines = sorted((_routine(*each) for each in by_routine.items()), key=lambda x: -x.cpu_ms)
    shapes = [shape for routine in routines for shape in routine.shapes]
    replayed = [each for each in shapes if not each.left_out]
    changes = {way: [x.ms(way) - x.cpu_ms / at_once for x in replayed] for way in WAYS}
    every = {way: wall_ms + sum(changes[way]) for way in WAYS}
    best = {way: wall_ms + sum(min(0, each) for each in changes[way]) for way in WAYS}
    hidden_ms = overflow.tally(Calls.OUTERMOST_NS) / 1e6 if overflow else 0
    way, text = _conclusion(wall_ms, importing_ms, best, shapes, at_once, hidden_ms)
    if overflow:
        text += f" {may_hold(overflow, 'BLAS or LAPACK calls that these figures leave out')}"
    return Prediction(*about, wall_ms, at_once, tuple(routines), every, best, way, text)

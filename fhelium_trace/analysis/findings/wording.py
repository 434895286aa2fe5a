"""Turns a fault into a finding: its lines, its region, its reason and its advice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...data.layout import Code
from ...data.live_activity import UNNAMED_KERNELS
from ...runtime import thresholds
from ...runtime.sources import Source, shown_place
from ..profile import Place
from ..remedies import CAUSE_WORDS, library_of, remedy
from ..stats import Bound, Finding, LineStats
from ..units import duration_ms, percent, significant
from ..words import kernel_name, printable, short_function
from .costs import CLAIMED, OUTSIDE, Cost, Costs, Home, total_gain_ms, total_ms
from .faults import Fault, by_place, greatest, grouped

_MOST_LINES, _KERNEL_WIDTH = 3, 40


def _place(cost: Cost) -> str:
    return printable(shown_place(Source(*cost.place)))


def _lines(costs: Sequence[Cost]) -> list[LineStats]:
    """For each of the heaviest lines, its row with most of the time."""
    least_ms = thresholds.NAMED_LINE_SHARE * total_ms(costs)
    heavy = [own for own in by_place(costs).values() if total_ms(own) >= least_ms] or [[*costs]]
    return [greatest(own, lambda each: each.row)[0] for own in heavy[:_MOST_LINES] if own]


def _home(costs: Sequence[Cost]) -> Home:
    """The innermost region that holds most of the time."""
    inside: dict[Home, float] = defaultdict(float)
    for (path, key), own in grouped(costs, lambda each: each.home).items():
        for home in {Home(path, key), *(Home(path[:depth]) for depth in range(len(path) + 1))}:
            inside[home] += total_ms(own)
    most = (home for home, ms in inside.items() if ms > inside[OUTSIDE] / 2)
    return max(most, key=lambda home: (len(home.path), home.key is not None), default=OUTSIDE)


class Wording:
    def __init__(self, costs: Costs, *, has_gpu: bool, has_graphs: bool) -> None:
        self._costs, self._has_gpu, self._has_graphs = costs, has_gpu, has_graphs
        self._kernels = by_place(costs.kernels)

    def _is_graph(self, kernel: str) -> bool:
        return self._has_graphs and kernel == UNNAMED_KERNELS

    def _names(self, cost: Cost) -> Iterator[str]:
        """The libraries' frames inside its line, and under which it runs."""
        frames = self._costs.frames(cost)
        last = max((at for at, x in enumerate(frames) if x.owner == Code.USERS), default=-1)
        for at, frame in enumerate(frames):
            if frame.owner != Code.USERS:
                file, _, function, _ = frame.source
                yield f"{'under ' if at < last else ''}{file}:{function}"

    def _library(self, costs: Sequence[Cost], names: Sequence[str]) -> str | None:
        """By the line's frames, else by its kernels, else by any of the run's."""
        own = [each for place in by_place(costs) for each in self._kernels.get(place, ())]
        known = [name for name in names if library_of([(name, 1)])]
        anywhere = [each for each in self._costs.kernels if library_of([(each.kernel, 1)])]
        return (
            library_of((name, 1) for name in known)
            or library_of((each.kernel, each.launches) for each in own)
            or library_of((each.kernel, each.launches) for each in anywhere)
        )

    def _advice(self, fault: Fault, leading: Sequence[Cost]) -> str:
        chief = greatest(leading, lambda each: self._costs.stacks.inside(each.stack))[1]
        top = greatest(chief, lambda each: each.stack)[1][0]
        kernels = leading if fault.cause == "kernel" else self._kernels.get(top.place, ())
        kernel = next(iter(grouped(kernels, lambda each: each.kernel)), "")
        names = [*self._names(top), kernel]
        facts = {
            "once": not self._costs.repeats,
            "graph": self._is_graph(kernel),
            "worker": top.waiter and self._costs.follows_workers,
            "helper": top.waiter is not None,
            "gpu": self._has_gpu,
        }
        known = [*fault.facts, *(fact for fact, holds in facts.items() if holds)]
        return remedy(fault.cause, known, self._library(leading, names), names)

    def _of_kernels(self, own: Sequence[Cost]) -> str:
        name, chief = greatest(own, lambda each: each.kernel)
        name = (
            "replayed graphs" if self._is_graph(name) else f"`{kernel_name(name, _KERNEL_WIDTH)}`"
        )
        return (
            f"Its kernels take {duration_ms(total_ms(own))} on the GPU,"
            f" {percent(total_ms(chief) / total_ms(own))} of that in {name}."
        )

    def _activity(self, fault: Fault, own: Sequence[Cost]) -> str:
        """What the time went on."""
        words, places = CAUSE_WORDS[fault.cause], by_place(own)
        if fault.cause == "launching":
            launches = sum(x.launches for place in places for x in self._kernels.get(place, ()))
            words = f"{significant(launches)} launches" if launches else words
        elif fault.cause == "copy":
            count = sum(row.count for row in {x.row for x in own} if row.cause == "copy")
            words = f"{significant(count)} small copies" if count else words
        elif fault.cause == "off-cpu":
            words = "sleeping or waiting"
        inside, part = greatest(own, lambda each: self._costs.stacks.inside(each.stack))
        is_named = fault.cause in ("cpu", "off-cpu") and total_ms(part) > total_ms(own) / 2
        return f"{words}, in {printable(short_function(inside))}" if inside and is_named else words

    def _reason(self, fault: Fault, leading: Sequence[Cost]) -> str:
        if fault.cause == "kernel":
            return self._of_kernels(leading)
        own = [each for each in fault.costs if each.cause != CLAIMED]
        what, waiter = self._activity(fault, own), greatest(own, lambda each: each.waiter)[0]
        if waiter:
            followed = [each for each in self._costs.path if each.waiter]
            share = total_ms(own) / total_ms(followed)
            who = "Workers" if self._costs.follows_workers else "Other threads"
            text = (
                f"The main thread waits {duration_ms(total_ms(followed))} at {_place(waiter)}."
                f" {who} spend {percent(min(1, share))} of their time here, on {what}"
            )
        else:
            text = f"The main thread spends {duration_ms(total_ms(own))} on {what}"
            idle = total_gain_ms(own) / total_ms(own)
            if self._has_gpu and idle >= thresholds.TYPICAL_SHARE:
                text += ", while the GPU idles"
            elif self._has_gpu:
                text += f", and the GPU idles for {percent(idle)} of that"
        if fault.cause == "gil" and fault.leading:
            if len(_lines(fault.leading)) == 1:
                return f"{text}. The first line below holds the GIL."
            return f"{text}. Of the first lines below, any that runs Python code holds the GIL."
        return f"{text}."

    def finding(self, fault: Fault, gain_ms: float) -> Finding:
        leading = fault.leading or fault.costs
        lines: dict[Place, LineStats] = {}
        waits = [each for each in fault.costs if each.cause != "kernel"]
        is_named = fault.cause == "kernel" and leading[0].row.line
        for row in _lines(leading) + ([] if is_named else _lines(waits)):
            lines.setdefault((row.file, row.line), row)
        advice = self._advice(fault, leading)
        if other := fault.alternative:
            advice += f" Else, at {_place(max(other.costs, key=lambda each: each.ms))}:"
            words = self._advice(other, other.leading or other.costs)
            advice += f" {words[0].lower()}{words[1:]}"
        bound: Bound = "at least" if fault.cause == "no-core" else "about"
        is_bound = fault.is_bound or (fault.cause != "copy" and not self._costs.repeats)
        on_path = fault.costs if fault.cause == "gil" else leading
        return Finding(
            fault.kind or "hot-line",
            *_home([x.waiter if x.waiter and x.row.thread != "main" else x for x in on_path]),
            gain_ms,
            fault.reason or self._reason(fault, leading),
            advice,
            any(row.estimated for row in lines.values()),
            (tuple(row for row in lines.values() if row.line) or (*lines.values(),))[:_MOST_LINES],
            gain_ms if fault.has_saving else None,
            fault.cause,
            ("at most" if is_bound else bound) if fault.has_saving else None,
        )

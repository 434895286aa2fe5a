"""Tells a thread's set-up from its steady work: the time that a longer run would do more of.

The thread's time is cut into *phases*: lines whose samples alternate, or that are in one loop
statement, are in the same phase. A phase that does not repeat is set-up, and so is one that only
prepares or tries out a later loop. In the others, set-up is what happens in the first iterations
alone.
"""

import enum
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..runtime import thresholds
from .causes import Stacks, runs_tasks
from .layout import Doing

# Other threads decide these, so the change from one to the other says nothing of warming up.
_ALIKE = {"gil": "off-cpu", "no-core": "cpu"}
_STARTING = ("import", "compile", "planning", "process-start")


class Sampled(NamedTuple):
    """As a ProfileRow in layout.py."""

    stack: int
    doing: int
    ns: int
    visits: int  # for Doing.KERNEL, the launches
    first_ns: int
    last_ns: int
    first_visit_ns: int
    kernel: int


class _Strength(enum.IntEnum):
    """How much a phase is like a program's main loop."""

    ONCE = 0
    ONE_LINE = 1  # a comprehension, a loop inside a library, or a wait for others' work
    LOOP = 2  # a loop statement, a pool's tasks, or several lines that take turns
    LAUNCHING = 3  # any of those that launches kernels


@dataclass
class _Span:
    rows: list[Sampled] = field(default_factory=list)
    first_ns: float = float("inf")
    last_ns: float = 0
    ns: float = 0
    kernels: list[Sampled] = field(default_factory=list)  # those that a phase launches

    @property
    def launches(self) -> int:
        return sum(row.visits for row in self.kernels)

    def add(self, row: Sampled) -> None:
        self.rows.append(row)
        self.first_ns = min(self.first_ns, row.first_ns)
        self.last_ns = max(self.last_ns, row.last_ns)
        self.ns += row.ns


def _spans(keyed: Sequence[tuple[Hashable, Sampled]]) -> list[_Span]:
    """One for each key, earliest first."""
    spans: dict[Hashable, _Span] = defaultdict(_Span)
    for key, row in keyed:
        spans[key].add(row)
    return sorted(spans.values(), key=lambda span: span.first_ns)


class SetUp:
    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        # For each stack, its outermost loop statement: the stack of that function's caller, and
        # the statement's place.
        self._loops: list[Hashable] = [None]
        self._written = [_Strength.ONCE]  # for each stack, what its code alone says
        self._is_task = [False]
        for caller, number in stacks.profile.stacks[1:]:
            frame, loop = stacks.profile.frames[number], self._loops[caller]
            first = max(0, frame.loops[0]) if frame.loops else 0
            self._loops.append(loop or ((caller, frame.source.file, first) if first else None))
            own = _Strength.ONE_LINE if frame.loops else _Strength.ONCE
            self._is_task.append(self._is_task[caller] or runs_tasks(frame))
            own = _Strength.LOOP if first or self._is_task[-1] else own
            self._written.append(max(own, self._written[caller]))

    def _path(self, row: Sampled) -> int:
        facts = self._stacks.facts[row.stack]
        return 0 if facts.is_shells else facts.blamed

    def _cause(self, row: Sampled) -> str:
        cause = self._stacks.cause(row.stack, row.doing)
        return _ALIKE.get(cause, cause)

    def _unit(self, row: Sampled) -> Hashable:
        return self._loops[self._path(row)] or self._stacks.blamed(row.stack)

    def _phases(self, samples: Sequence[Sampled], kernels: Sequence[Sampled]) -> list[_Span]:
        phases: list[_Span] = []
        back_ns = 0  # when the thread is last known to have come to the phase's lines
        launched: dict[Hashable, list[Sampled]] = defaultdict(list)
        for row in kernels:
            launched[self._unit(row)].append(row)
        for unit in _spans([(self._unit(row), row) for row in samples]):
            if unit.first_ns >= back_ns:
                phases.append(_Span())
            back_ns = max(back_ns, *(x.last_ns if x.visits > 1 else x.first_ns for x in unit.rows))
            for row in unit.rows:
                phases[-1].add(row)
            phases[-1].kernels += launched[self._unit(unit.rows[0])]
        return phases

    def _strength(self, phase: _Span) -> _Strength:
        rows = [row for row in phase.rows if self._cause(row) != "import"]
        units = set(map(self._unit, rows))
        found = max((self._written[self._path(row)] for row in rows), default=_Strength.ONCE)
        if sum(x.ns - x.first_visit_ns for x in rows) >= thresholds.RECURRING_SHARE * phase.ns:
            found = max(found, _Strength.LOOP if len(units) > 1 else _Strength.ONE_LINE)
        if found and phase.launches >= thresholds.MANY_LAUNCHES:
            return _Strength.LAUNCHING
        waiting_ns = sum(x.ns for x in rows if self._stacks.waits_for_others(x.stack, x.doing))
        return max(found, _Strength.ONE_LINE) if waiting_ns > phase.ns / 2 else found

    def _work(self, phase: _Span) -> set[Hashable]:
        """Its lines, whoever called them, and its kernels."""
        lines = {self._stacks.frame(self._path(row)) for row in (*phase.rows, *phase.kernels)}
        return {*lines, *(row.kernel for row in phase.kernels)}

    def _tries_out(self, phase: _Span, loop: _Span) -> bool:
        """Whether the phase does a little of the loop's work, and is otherwise starting up. That
        lasts until its usual kernels have all been launched once."""
        usual = statistics.median([row.visits for row in phase.kernels] or [0])
        warm_ns = max((x.first_ns for x in phase.kernels if x.visits >= usual), default=0)
        working_ns = sum(
            min(row.ns, max(0, row.last_ns - warm_ns))
            for row in phase.rows
            if self._cause(row) not in _STARTING
        )
        is_little = working_ns <= thresholds.MAIN_LOOP_SHARE * loop.ns
        return (
            is_little
            and phase.launches <= loop.launches
            and not self._work(phase).isdisjoint(self._work(loop))
        )

    def _shows_passes(self, row: Sampled) -> bool:
        """One visit can be many passes, if it is of a pool's tasks or of several threads."""
        threads = row.ns / max(1, row.last_ns - row.first_ns)
        return not self._is_task[row.stack] and threads < thresholds.ONE_THREAD_RATIO

    def _warm_up(self, phase: _Span) -> set[Sampled]:
        """The lines and causes that came at the phase's start, and have long been absent since.
        Also the ending of workers, if only the phase's end has it."""
        late_ns = phase.last_ns - thresholds.WARM_UP_SHARE * phase.ns
        found = {
            x for x in phase.rows if x.first_ns > late_ns and self._cause(x) == "process-start"
        }
        until_ns = phase.first_ns + thresholds.WARM_UP_SHARE * phase.ns
        for span in _spans(
            [((self._path(x), self._cause(x)), x) for x in phase.rows if x not in found]
        ):
            away_ns = max(span.last_ns - span.first_ns - span.ns, thresholds.LEAST_WARM_UP_NS)
            has_stopped = phase.last_ns - span.last_ns > thresholds.STOPPED_RATIO * away_ns
            is_long = span.ns >= thresholds.LEAST_WARM_UP_NS and all(
                map(self._shows_passes, span.rows)
            )
            may_be = is_long or self._cause(span.rows[0]) in _STARTING
            if span.first_ns <= until_ns and has_stopped and may_be:
                found.update(span.rows)
                until_ns += span.ns
        return found

    def _slow_start_ns(self, row: Sampled) -> float:
        """How much longer than the later ones the first visit was, if it stands out."""
        if row.visits < thresholds.FEW_CALLS or not self._shows_passes(row):
            return 0
        usual_ns = (row.ns - row.first_visit_ns) / (row.visits - 1)
        least_ns = thresholds.STALL_RATIO * usual_ns + thresholds.LEAST_WARM_UP_NS
        return row.first_visit_ns - usual_ns if row.first_visit_ns > least_ns else 0

    def _before_first_launch(self, phase: _Span) -> dict[Sampled, float]:
        """Libraries start up and load their kernels when a line first launches them."""
        launched: dict[int, list[Sampled]] = defaultdict(list)
        for row in phase.kernels:
            launched[self._path(row)].append(row)
        found: dict[Sampled, float] = {}
        for row in phase.rows:
            own = launched.get(self._path(row), ())
            most = max((each.visits for each in own), default=0)
            warm_ns = max((x.first_ns for x in own if 2 * x.visits >= most), default=0)
            early_ns = min(row.first_visit_ns, warm_ns - row.first_ns)
            if most > 1 and early_ns >= thresholds.LEAST_WARM_UP_NS:
                found[row] = early_ns
        return found

    def _queued_ns(self, row: Sampled, kernels: Sequence[Sampled]) -> float:
        """A wait after a loop grows with the work that the loop has queued."""
        if self._cause(row) not in ("gpu-wait", "copy") and not self._stacks.may_wait_for_gpu(
            row.stack
        ):
            return 0
        looped = (x for x in kernels if self._loops[self._path(x)] and x.first_ns < row.last_ns)
        return sum(x.ns for x in looped)

    def of(self, rows: Sequence[Sampled]) -> dict[Sampled, float]:
        """The set-up time in each of one thread's rows.

        Time on no line of the program's is judged apart. It comes both first and last, and so would
        join all phases into one.
        """
        kernels = [row for row in rows if row.doing == Doing.KERNEL]
        samples = [row for row in rows if row.doing != Doing.KERNEL]
        on_lines = self._phases([row for row in samples if self._path(row)], kernels)
        on_none = self._phases([row for row in samples if not self._path(row)], kernels)
        return self._in_phases(on_lines, kernels) | self._in_phases(on_none, kernels)

    def _in_phases(
        self, phases: Sequence[_Span], kernels: Sequence[Sampled]
    ) -> dict[Sampled, float]:
        found: dict[Sampled, float] = {}
        longest = [_Span() for _ in _Strength]  # among the later phases, by their strength
        for phase in reversed(phases):
            strength, least_ns = self._strength(phase), thresholds.MAIN_LOOP_SHARE * phase.ns
            prepares = any(later.ns >= least_ns for later in longest[strength + 1 :]) or (
                strength and any(self._tries_out(phase, x) for x in longest[_Strength.LOOP :])
            )
            if not prepares:
                longest[strength] = max(longest[strength], phase, key=lambda each: each.ns)
            if strength and not prepares:
                found |= self._before_first_launch(phase)
                found |= {x: ns for x in phase.rows if (ns := self._slow_start_ns(x))}
                found |= {x: x.ns for x in self._warm_up(phase)}
            else:
                found |= {x: max(0, x.ns - self._queued_ns(x, kernels)) for x in phase.rows}
                found |= {x: x.ns for x in phase.kernels}
        return found

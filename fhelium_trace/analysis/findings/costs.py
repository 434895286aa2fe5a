"""The run's critical path in pieces: what the run would gain if each piece went away.

The critical path is the main thread's steady time. Where that thread waits for other threads or for
workers, their pieces take the place of the wait.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...data.causes import runs_tasks
from ...data.identities import RegionId
from ...data.layout import LineKind, LineSeries
from ...data.lines import Lines
from ...data.profile import Frame, Sums, callers_of
from ...runtime import thresholds
from ...runtime.sources import OWN_WORK
from ..lines import OWN, summed_lines
from ..profile import IN_CUDA, Place, ProfileAnalysis, Share
from ..siblings import Path
from ..stats import LineStats

# In place of a cause: what tracing itself does, and what a fault already has.
OURS, CLAIMED = "ours", "claimed"
# A wait in these is for a pool's tasks, and for no other thread.
_POOLS = ("/concurrent/", "/multiprocessing/", "/selectors.py", "/torch/utils/data/")


class Home(NamedTuple):
    """A region, or with an empty path the code outside all regions."""

    path: Path = ()
    key: str | None = None


OUTSIDE = Home()


@dataclass(eq=False)
class Cost:
    """A part of a row of the profile. For the cause `kernel`, its times are the GPU's."""

    row: LineStats
    cause: str
    ms: float
    gain_ms: float  # the part of `ms` in which the GPU computed nothing
    home: Home = OUTSIDE
    stack: int = 0
    kernel: str = ""
    launches: float = 0
    is_waiting: bool = False  # for other threads or processes
    waiter: "Cost | None" = None  # the main thread's wait that it takes the place of

    @property
    def place(self) -> Place:
        return self.row.file, self.row.line


def total_ms(costs: Iterable[Cost]) -> float:
    return sum(each.ms for each in costs)


def total_gain_ms(costs: Iterable[Cost]) -> float:
    return sum(each.gain_ms for each in costs)


def _idle_share(sums: Sums, setup_ns: float) -> float:
    """Of the steady part. Set-up is taken to be idle first."""
    if not sums.watched_ns:
        return 1.0
    return max(0.0, sums.ns * sums.idle_ns / sums.watched_ns - setup_ns) / (sums.ns - setup_ns)


class Costs:
    """`path` has the pieces of the critical path, and `kernels` those of the GPU's work."""

    def __init__(
        self,
        profiler: ProfileAnalysis,
        rows: Sequence[LineStats],
        owners: Sequence[tuple[Home, Lines]],
        home_of: Callable[[RegionId | None], Home],
        regions_repeat: bool,
    ) -> None:
        self.stacks, self.has_samples = profiler.stacks, profiler.has_samples
        self._rows, self._home_of = [row for row in rows if row.cause], home_of
        self._shares: dict[tuple[Place, str], list[Share]] = defaultdict(list)
        for share in profiler.shares:
            self._shares[share.source[:2], share.thread].append(share)
        self._homes: dict[tuple[Place, bool], list[tuple[Home, float]]] = defaultdict(list)
        for home, lines in owners:
            for line in summed_lines([lines], OWN):
                self._homes[line.source[:2], False].append((home, line.host))
            for line in summed_lines([lines], [LineSeries.LATER]):
                if line.kind == LineKind.ALLOCATE:
                    self._homes[line.source[:2], True].append((home, line.exposed))
        self.main = self.steady = self._of("main", with_setup=False)
        self.beside = [x for x in self._of("other", "worker", with_setup=False) if x.row.line]
        on_lines_ms = total_ms(each for each in self.main if each.row.line)
        self.repeats = (
            on_lines_ms >= thresholds.LEAST_REPEATING_MS or regions_repeat or not self.has_samples
        )
        if not self.repeats:
            self.main = self._of("main", with_setup=True)
        self.kernels = [x for row in self._rows if row.kernel_ms for x in self._kernels_of(row)]
        self.waited_ms = 0.0  # what all followed pieces together can gain
        self.follows_workers = False  # and not threads
        self.path = [replace(each) for each in self._followed()]  # the faults change these copies

    def frames(self, cost: Cost) -> list[Frame]:
        """Outermost first."""
        return list(map(self.stacks.frame, callers_of(self.stacks.profile, cost.stack)))

    def _of(self, *threads: str, with_setup: bool) -> list[Cost]:
        rows = (row for row in self._rows if row.thread in threads and row.host_ms)
        return [x for row in rows for x in self._pieces(row, with_setup) if x.ms > 0]

    def _pieces(self, row: LineStats, with_setup: bool) -> Iterator[Cost]:
        """By stack and region. Calls that no sample has met have only their regions."""
        assert row.cause and row.thread
        place = row.file, row.line
        ms = row.host_ms - (0 if with_setup else row.setup_ms or 0)
        shares = [each for each in self._shares[place, row.thread] if not each.is_kernel]
        shares = [each for each in shares if each.cause == row.cause] or shares
        setups = [0 if with_setup else each.sums.setup_ns for each in shares]
        steady_ns = sum(each.sums.ns for each in shares) - sum(setups)
        if steady_ns <= 0:
            is_allocation = row.cause == "allocation" and not self.has_samples
            homes = self._homes[place, is_allocation] or [(OUTSIDE, float(not is_allocation))]
            all_ns = sum(ns for _, ns in homes)
            ms = min(ms, all_ns / 1e6) if is_allocation else ms
            for home, ns in homes:
                part_ms = ms * ns / (all_ns or 1)
                yield Cost(row, row.cause, part_ms, part_ms * (row.cause != "gpu-wait"), home)
            return
        for share, setup_ns in zip(shares, setups, strict=True):
            if (part_ms := ms * (share.sums.ns - setup_ns) / steady_ns) > 0:
                is_measured, stack = row.cause in IN_CUDA, share.row.stack
                idle = row.cause != "gpu-wait" if is_measured else _idle_share(share.sums, setup_ns)
                yield Cost(
                    row,
                    row.cause,
                    part_ms,
                    part_ms * min(1, idle),
                    self._home_of(share.row.region),
                    stack,
                    is_waiting=self.stacks.waits_for_others(stack, share.row.doing),
                )

    def _kernels_of(self, row: LineStats) -> Iterator[Cost]:
        for share in self._shares[(row.file, row.line), row.thread or ""]:
            ns = share.sums.ns - (share.sums.setup_ns if self.repeats else 0)
            if share.is_kernel and ns > 0:
                home, launches = self._home_of(share.row.region), share.sums.launches
                yield Cost(
                    row, "kernel", ns / 1e6, 0, home, share.row.stack, share.row.kernel, launches
                )

    def _waited_for(self, waiter: Cost, wait_ms: float) -> list[Cost]:
        """The threads' work or the workers', whichever is more. Where workers are started again and
        again, their set-up is a part of that start. What runs none of the user's code is charged to
        the line that waits for it."""
        starts = [each for each in self.main if each.cause == "process-start"]
        start = max(starts, key=lambda each: each.ms, default=None) if self.repeats else None
        whole = self._of("other", "worker", with_setup=True)
        has_steady = total_ms(self.beside) >= thresholds.NAMED_LINE_SHARE * wait_ms
        work = [x for x in (self.beside if has_steady else whole) if x.row.line]
        if start:
            work = [each for each in work if each.cause != "import"]
            ms = total_ms(each for each in whole if each.row.thread == "worker")
            work += (replace(x, cause=OURS) for x in whole if x.row.file == OWN_WORK.file)
            ms -= total_ms(each for each in work if each.row.thread == "worker")
        sides = [[x for x in work if x.row.thread == each] for each in ("worker", "other")]
        if self._passes(waiter, "/subprocess.py"):
            sides[1] = []
        elif self._passes(waiter, *_POOLS):
            sides[1] = [each for each in sides[1] if any(map(runs_tasks, self.frames(each)))]
        sides[0] += [replace(start, ms=ms, gain_ms=ms)] if start and ms > 0 else []
        is_users = self.stacks.facts[waiter.stack].is_users
        side = max(sides, key=total_ms)
        self.follows_workers = side is sides[0]
        return [
            each
            if self.stacks.facts[each.stack].is_users or not is_users
            else replace(each, row=waiter.row, home=waiter.home)
            for each in side
        ]

    def _followed(self) -> list[Cost]:
        """Those who fill a queue work beside the main thread, and others only while it waits. If it
        often finds the queue empty, they are the limit, and its own work gains nothing."""
        waits = [each for each in self.main if each.is_waiting]
        waiter, wait_ms = max(waits, key=lambda each: each.ms, default=None), total_ms(waits)
        work = self._waited_for(waiter, wait_ms) if waiter else []
        if not waiter or total_ms(work) < thresholds.EXPLAINED_SHARE * wait_ms:
            return [each for each in self.main if not self._is_unemployed(each)]
        self.waited_ms = total_gain_ms(waits)
        main_ms, scale = total_ms(self.main), wait_ms / total_ms(work)
        is_fed = self._passes(waiter, "/queue.py", "/queues.py") and (
            total_ms(work) >= thresholds.RIVAL_SHARE * main_ms
        )
        ahead = main_ms / wait_ms if is_fed else 1
        is_starved = is_fed and wait_ms >= thresholds.STARVED_SHARE * main_ms
        own = [
            replace(each, gain_ms=0) if is_starved and each.cause != "process-start" else each
            for each in self.main
            if not each.is_waiting
        ]
        followed = [
            replace(
                each,
                ms=each.ms * scale,
                gain_ms=each.gain_ms * scale * (1 if each.cause in IN_CUDA else ahead),
                waiter=waiter,
            )
            for each in work
        ]
        return own + followed

    def _passes(self, cost: Cost, *files: str) -> bool:
        return any(part in frame.source.file for frame in self.frames(cost) for part in files)

    def _is_unemployed(self, cost: Cost) -> bool:
        """No line is known for what a server or an event loop waits for."""
        return (
            cost.is_waiting
            and self._passes(cost, "/selectors.py")
            and not self._passes(cost, "/subprocess.py")
        )

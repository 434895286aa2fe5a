"""The profile as plain data: a tree of stacks, and the sums of their samples. Profiles add up."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..runtime.sources import Source
from .identities import RegionId
from .layout import Code, Doing


class Frame(NamedTuple):
    source: Source
    owner: int  # a Code
    loops: tuple[int, ...] = ()  # as loops_of() gives them, for a line of the user's


LEFT_OUT = Frame(Source("(other frames)", 0), Code.PLUMBING)


class RowId(NamedTuple):
    stack: int
    doing: int
    role: str  # of its process: see run_times.py
    on_main: bool  # whether it is of that process's main thread
    region: RegionId | None  # the innermost open one
    kernel: str  # for Doing.KERNEL


class Sums(NamedTuple):
    ns: float = 0  # on the host; for Doing.KERNEL, on the GPU
    launches: float = 0
    setup_ns: float = 0  # these three are parts of `ns`
    watched_ns: float = 0  # it is known whether the GPU had work then,
    idle_ns: float = 0  # and it had none

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(operator.add, self, other))

    def times(self, factor: float) -> "Sums":
        return Sums(*(factor * each for each in self))


class Profile(NamedTuple):
    """A stack is an index of `stacks`, which gives its caller's stack, a lower index, and its own
    innermost frame, an index of `frames`. Stack 0 is empty."""

    frames: Sequence[Frame] = (LEFT_OUT,)
    stacks: Sequence[tuple[int, int]] = ((0, 0),)
    rows: Mapping[RowId, Sums] = {}


class ProfileBuilder:
    """It holds each frame, stack and row once."""

    def __init__(self) -> None:
        self._frames = {LEFT_OUT: 0}
        self._stacks: dict[tuple[int, int], int] = {}
        self._rows: dict[RowId, Sums] = {}

    def __len__(self) -> int:
        return len(self._stacks)

    def frame(self, frame: Frame) -> int:
        return self._frames.setdefault(frame, len(self._frames))

    def stack(self, caller: int, frame: int) -> int:
        return self._stacks.setdefault((caller, frame), len(self._stacks) + 1)

    def add(self, row: RowId, sums: Sums) -> None:
        self._rows[row] = self._rows[row].plus(sums) if row in self._rows else sums

    def rows_of(self, profile: Profile) -> dict[RowId, Sums]:
        """Take in the profile's stacks, and return its rows with this builder's numbers."""
        frames, stacks = list(map(self.frame, profile.frames)), [0]
        for caller, frame in profile.stacks[1:]:
            stacks.append(self.stack(stacks[caller], frames[frame]))
        return {RowId(stacks[row.stack], *row[1:]): sums for row, sums in profile.rows.items()}

    def result(self) -> Profile:
        return Profile(list(self._frames), [(0, 0), *self._stacks], self._rows)


def callers_of(profile: Profile, stack: int) -> list[int]:
    """The stack and its callers' stacks, outermost first."""
    chain = []
    while stack:
        chain.append(stack)
        stack = profile.stacks[stack][0]
    return chain[::-1]


def merge_profiles(profiles: Iterable[Profile]) -> Profile:
    parts = [each for each in profiles if each.rows]
    if len(parts) < 2:
        return parts[0] if parts else Profile()
    builder = ProfileBuilder()
    for part in parts:
        for row, sums in builder.rows_of(part).items():
            builder.add(row, sums)
    return builder.result()


def unsampled_row(role: str) -> RowId:
    return RowId(0, Doing.NOT_SAMPLED, role, True, None, "")


def profile_since(later: Profile, earlier: Profile, earlier_ns: Mapping[str, float]) -> Profile:
    """A row's set-up is its earliest time, and `later` knows best how much of that there is.

    `earlier_ns` is each role's wall time. Before its first sample, a role has no row for that time.
    """
    builder = ProfileBuilder()
    rows, before = builder.rows_of(later), builder.rows_of(earlier)
    for role in earlier_ns.keys() - {row.role for row in before if row.on_main}:
        before[unsampled_row(role)] = Sums(earlier_ns[role])
    for row, sums in rows.items():
        old = before.get(row, Sums())
        old = old._replace(setup_ns=old.ns)
        if (new := Sums(*(max(0, a - b) for a, b in zip(sums, old, strict=True)))).ns:
            watched_ns = min(new.ns, new.watched_ns)  # some of it may be of earlier samples
            idle_ns = watched_ns and new.idle_ns * watched_ns / new.watched_ns
            builder.add(row, new._replace(watched_ns=watched_ns, idle_ns=min(watched_ns, idle_ns)))
    return builder.result()

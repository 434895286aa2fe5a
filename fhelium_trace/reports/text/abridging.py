"""What a report that must fit a screen keeps, and in which order it gives things up."""

from typing import NamedTuple

from ..outline import Entry
from ..view import Report

_FLAG_WEIGHT = 4  # a flagged row is worth as much as one with this many times its time
_MOST_UNLIKE = 4
_LEAST_SHARE = 0.01  # of the heaviest row's time


class Extent(NamedTuple):
    """How much a report shows. None is all."""

    explained: int | None = None  # findings with their reason, advice and lines
    titled: int | None = None  # findings in all; the others have only their title
    side_rows: int | None = None  # of each table but the regions'
    vital_rows: int | None = None  # of those on rates, stalls and ranks
    least_rows: int = 1  # of the regions' table, which gets all the room that is left


# A report takes the first of these that fits.
EXTENTS = (
    Extent(2, 5, None, None, 20),
    Extent(2, 5, 4, 6, 16),
    Extent(2, 5, 0, 5, 12),
    Extent(2, 5, 0, 4, 8),
    Extent(2, 5, 0, 3, 6),
    Extent(1, 5, 0, 3, 8),
    Extent(1, 3, 0, 0, 5),
)


def by_importance(report: Report, findings: int | None) -> list[Entry]:
    """The outline, each entry after its ancestors. First come the subjects of the leading
    findings and the siblings that stand out, and then the others by their time."""
    if report.view.sort:
        return report.outline

    def weight(entry: Entry) -> float:
        is_flagged = any(map(report.is_flagged, entry.group.regions))
        return entry.group.time_ns * (_FLAG_WEIGHT if is_flagged else 1)

    heaviest = sorted(report.outline, key=weight, reverse=True)
    unlike = [each for each in heaviest if each.difference and each.difference.is_notable]
    homes = {(x.path, x.key): entry for entry in report.outline for x in entry.group.regions}
    subjects = (homes.get((each.path, each.key)) for each in report.joint_findings[:findings])
    order = [*heaviest[:1], *filter(None, subjects), *unlike[:_MOST_UNLIKE], *heaviest]
    return list(dict.fromkeys(each for entry in order for each in [*entry.ancestry()][::-1]))


def matters(report: Report, entry: Entry) -> bool:
    """True if the entry is worth a line that is left over."""
    heaviest_ns = max(each.group.time_ns for each in report.outline)
    return (
        entry.group.time_ns >= _LEAST_SHARE * heaviest_ns
        or any(map(report.is_flagged, entry.group.regions))
        or bool(entry.difference and entry.difference.is_notable)
    )

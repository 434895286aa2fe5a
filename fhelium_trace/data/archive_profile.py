"""The profile in a snapshot file: the member `profile.json`. See docs/file-format.md."""

import json
from collections.abc import Sequence

from . import checks
from .identities import RegionId
from .layout import Doing
from .profile import LEFT_OUT, Frame, Profile, ProfileBuilder, RowId, Sums


def write_profile(profile: Profile, regions: Sequence[RegionId]) -> bytes:
    functions: dict[tuple[str, str, str, int], int] = {}
    kernels: dict[str, int] = {}
    places = {identity: place for place, identity in enumerate(regions)}
    frames = [
        [functions.setdefault((file, function, stamp, owner), len(functions)), line, *loops]
        for (file, line, function, stamp), owner, loops in profile.frames
    ]
    rows = [
        [
            *row[:4],
            row.region and places.get(row.region),
            kernels.setdefault(row.kernel, len(kernels)),
            *sums,
        ]
        for row, sums in profile.rows.items()
    ]
    record = {"functions": [*functions], "frames": frames, "stacks": profile.stacks[1:]}
    return json.dumps(
        record | {"kernels": [*kernels], "rows": rows}, separators=(",", ":")
    ).encode()


def read_profile(content: bytes, regions: Sequence[RegionId]) -> Profile:
    """A later release may have more columns, and more kinds of row."""
    if not content:
        return Profile()
    record, builder = checks.parse_json(content), ProfileBuilder()
    frames, stacks = [], [0]
    for number, line, *loops in record["frames"]:
        file, function, stamp, owner = record["functions"][number]
        source = checks.checked_source((file, line, function, stamp))
        frame = Frame(source, int(owner), tuple(map(int, loops)))
        frames.append(builder.frame(frame if line else LEFT_OUT))
    for caller, frame in record["stacks"]:
        stacks.append(builder.stack(stacks[caller], frames[frame]))
    for stack, doing, role, on_main, region, kernel, *sums in record["rows"]:
        if doing in range(Doing.COUNT):
            identity = None if region is None else regions[region]
            name = str(record["kernels"][kernel])
            builder.add(
                RowId(stacks[stack], int(doing), str(role), bool(on_main), identity, name),
                checks.checked_sums(Sums(*sums[: len(Sums._fields)])),
            )
    return builder.result()

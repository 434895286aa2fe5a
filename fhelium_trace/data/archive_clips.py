"""The clips in a snapshot file. See docs/file-format.md."""

import json
from collections.abc import Sequence

import numpy as np

from . import checks
from .clips import SPAN, STORED_FIELDS, Clip, SpanLabel
from .identities import RegionId

CLIP_MEMBERS = ("clips.json", "spans.bin")


def write_clips(clips: Sequence[Clip], regions: Sequence[RegionId]) -> dict[str, bytes]:
    """The spans are stored a byte column at a time, which compresses far better."""
    places = {identity: place for place, identity in enumerate(regions)}
    labels: dict[SpanLabel, int] = {}
    records = [
        {name: getattr(clip, name) for name in ("process", "role", *STORED_FIELDS)}
        | {
            "region": clip.region and places[clip.region],
            "spans": len(clip.spans),
            "labels": [labels.setdefault(each, len(labels)) for each in clip.labels],
        }
        for clip in clips
    ]
    table = [[*each[:-1], each.region and places[each.region]] for each in labels]
    spans = np.frombuffer(b"".join(clip.spans.tobytes() for clip in clips), np.uint8)
    members = (
        json.dumps({"clips": records, "labels": table}).encode(),
        spans.reshape(-1, SPAN.itemsize).T.tobytes(),
    )
    return dict(zip(CLIP_MEMBERS, members, strict=True)) if clips else {}


def read_clips(described: bytes, columns: bytes, regions: Sequence[RegionId]) -> list[Clip]:
    if not described:
        return []
    record = checks.parse_json(described)
    spans = np.frombuffer(
        np.frombuffer(columns, np.uint8).reshape(SPAN.itemsize, -1).T.tobytes(), SPAN
    )

    def region(place: int | None) -> RegionId | None:
        return None if place is None else regions[place]

    labels = [
        SpanLabel(
            checks.checked_source(source),
            str(cause),
            str(inside),
            tuple(map(int, lines)),
            tuple(map(int, loops)),
            region(place),
        )
        for source, cause, inside, lines, loops, place, *_ in record["labels"]
    ]
    clips = []
    for each in record["clips"]:
        own, spans = np.split(spans, [each["spans"]])
        clip = Clip(
            str(each["process"]),
            str(each["role"]),
            **{name: int(each[name]) for name in STORED_FIELDS},
            region=region(each["region"]),
            spans=own,
            labels=[labels[number] for number in each["labels"]],
        )
        clips.append(checks.checked_clip(clip))
    return clips

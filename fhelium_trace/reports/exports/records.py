"""The figures as plain records: JSON, and CSV with a row for each region."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from ...analysis.lines import line_stats
from ...analysis.stats import CLOCKS, Activity, Distribution, Rate, RegionStats, plain
from ...analysis.words import full_name, printable
from ...data.model import UNTIMED_REASONS
from ..view import Report

_PARTS = {**dict.fromkeys(CLOCKS, Distribution), "tflops": Rate, "gbps": Rate, "activity": Activity}


def as_dict(report: Report) -> dict[str, Any]:
    return {
        "processes": plain(report.run.processes),
        "regions": plain(report.regions),
        "findings": plain(report.findings),
        "busy_share": report.analysis.busy_share,
        "activity": plain(report.analysis.activity),
        "lines": plain(line_stats(report.analysis.lines)),
        "profile": plain(report.analysis.profile),
        "setup_ms": report.analysis.setup_ms,
        "time_split": plain(report.analysis.time_split),
    }


def render_json(report: Report) -> str:
    return json.dumps(as_dict(report), allow_nan=False) + "\n"


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(text)
    is_live = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_live else text


def _numbers_in(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.type in (int, float, float | None)]


def _columns(regions: Sequence[RegionStats]) -> Iterator[tuple[str, list[Any]]]:
    """Each heading with its cells."""
    yield "path", [_inert(full_name(each.path, None)) for each in regions]
    yield "key", [_inert(each.key or "") for each in regions]
    yield "verdict", [each.verdict for each in regions]
    yield "diverges", [str(each.diverges).lower() for each in regions]
    for name in _numbers_in(RegionStats):
        yield name, [getattr(each, name) for each in regions]
    for part, kind in _PARTS.items():
        for name in _numbers_in(kind):
            yield f"{part}_{name}", [getattr(getattr(each, part), name, None) for each in regions]
    for reason in UNTIMED_REASONS:
        yield f"untimed_{reason}", [each.untimed.get(reason, 0) for each in regions]
    yield "notes", [" ".join(each.notes) for each in regions]
    for name in ("reason", "advice"):
        yield name, [_inert(getattr(each, name).replace("µs", "us")) for each in regions]


def render_csv(report: Report) -> str:
    text, columns = io.StringIO(), dict(_columns(report.regions))
    csv.writer(text, lineterminator="\n").writerow(columns)
    # Text is always quoted, so that a semicolon in it starts no cell of its own either.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(zip(*columns.values(), strict=True))
    return text.getvalue()

"""The profile's stacks in speedscope's format, by host time, GPU idle time and kernel time."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...analysis.stats import LineStats
from ...analysis.words import printable
from ...data.profile import callers_of
from ...runtime.sources import Source
from ...runtime.version import VERSION
from ..header import provenance
from ..stacks import MEASURES, THREADS, WeightedStack, weighted_stacks
from ..view import Report

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def render(report: Report) -> str:
    """Each stack ends in one more frame: its cause in brackets, or its kernel."""
    stacks, frames = report.analysis.profiler.stacks, dict[tuple[str, str, int], int]()
    everything = list(weighted_stacks(report.analysis))

    def numbers(part: WeightedStack) -> list[int]:
        chain = [stacks.frame(each).source for each in callers_of(stacks.profile, part.stack)]
        sources: Sequence[Source | LineStats] = chain or ([part.row] if part.row.line else [])
        keys = [(x.function or x.file, x.file, x.line) for x in sources]
        return [frames.setdefault(key, len(frames)) for key in (*keys, (part.ending, "", 0))]

    def profiles() -> Iterator[dict[str, Any]]:
        for thread, whose in THREADS.items():
            for field, name in MEASURES.items():
                parts = [x for x in everything if x.row.thread == thread and getattr(x, field) > 0]
                weights = [getattr(each, field) for each in parts]
                if parts or (thread, field) == ("main", "host_ms"):
                    yield {
                        "type": "sampled",
                        "name": name if thread == "main" else f"{name}, {whose}",
                        "unit": "milliseconds",
                        "startValue": 0,
                        "endValue": sum(weights),
                        "samples": list(map(numbers, parts)),
                        "weights": weights,
                    }

    record = {
        "$schema": _SCHEMA,
        "name": printable(provenance(report.run)[0]) if report.run.processes else "",
        "exporter": f"fhelium_trace@{VERSION}",
        "profiles": list(profiles()),
    }
    shown = [
        {"name": printable(name), **({"file": printable(file), "line": line} if line else {})}
        for name, file, line in frames
    ]
    return json.dumps(record | {"shared": {"frames": shown}}, allow_nan=False) + "\n"

"""The profile's stacks in speedscope's format, by host time, GPU idle time and kernel time."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from ...analysis.profile import Share
from ...analysis.words import printable
from ...data.profile import callers_of
from ...runtime.version import VERSION
from ..header import provenance
from ..view import Report

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_WEIGHTS: dict[str, Callable[[Share], float]] = {
    "host time": lambda share: 0 if share.is_kernel else share.sums.ns,
    "GPU idle time": lambda share: share.sums.idle_ns,
    "kernel time": lambda share: share.sums.ns if share.is_kernel else 0,
}
_THREADS = {"main": "", "other": ", other threads", "worker": ", workers"}


def render(report: Report) -> str:
    """Each stack ends in one more frame: its cause in brackets, or its kernel."""
    analysis, frames = report.analysis.profiler, dict[tuple[str, str, int], int]()

    def numbers(share: Share) -> list[int]:
        chain = callers_of(report.run.profile, share.row.stack)
        sources = (analysis.stacks.frame(each).source for each in chain)
        keys = [(x.function or x.file, x.file, x.line) for x in sources]
        keys.append((share.row.kernel or f"[{share.cause or 'not sampled'}]", "", 0))
        return [frames.setdefault(key, len(frames)) for key in keys]

    def profiles() -> Iterator[dict[str, Any]]:
        for thread, suffix in _THREADS.items():
            for name, weight in _WEIGHTS.items():
                shares = [x for x in analysis.shares if x.thread == thread and weight(x) > 0]
                weights = [weight(each) / 1e6 for each in shares]
                if shares or (thread, name) == ("main", "host time"):
                    yield {
                        "type": "sampled",
                        "name": name + suffix,
                        "unit": "milliseconds",
                        "startValue": 0,
                        "endValue": sum(weights),
                        "samples": list(map(numbers, shares)),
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

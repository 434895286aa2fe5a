"""The formats of a report, and the file suffixes that choose them."""

import importlib
import os

from ..runtime.settings import choice
from .view import Report

# The module and function that write each, and its suffixes. The longest suffix that fits wins.
_FORMATS = {
    "text": ("terminal", "render", (".txt", ".log")),
    "html": ("page", "render", (".html", ".htm")),
    "markdown": ("markdown", "render", (".md", ".markdown")),
    "json": ("records", "render_json", (".json",)),
    "csv": ("records", "render_csv", (".csv",)),
    "hlog": ("hlog", "render", (".hlog",)),
    "perfetto": ("perfetto", "render", (".trace.json", ".perfetto.json", ".perfetto", ".pftrace")),
    "prometheus": ("prometheus", "render", (".prom",)),
}
FORMATS = tuple(_FORMATS)
FOR_PEOPLE = ("text", "html", "markdown")  # these hold the report's sentences too


def format_of(path: str) -> str:
    name = "." + os.path.basename(path).lower()
    fits = [(len(s), f) for f, (_, _, ends) in _FORMATS.items() for s in ends if name.endswith(s)]
    if not fits or "." not in name[1:]:
        suffixes = ", ".join(ends[0] for _, _, ends in _FORMATS.values())
        raise ValueError(f"{path} has no suffix that names a format. Give one, or use {suffixes}.")
    return max(fits)[1]


def render(report: Report, format: str) -> str:
    format = choice("format", format, FORMATS)
    if report.view.by_rank and format not in FOR_PEOPLE:
        raise ValueError(f"the figures by rank are only in the formats {', '.join(FOR_PEOPLE)}")
    module, function, _ = _FORMATS[format]
    return str(getattr(importlib.import_module(f".{module}", __package__), function)(report))

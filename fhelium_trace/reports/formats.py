"""The formats of a report, and the file suffixes that choose them."""

import importlib
import os

from ..runtime.settings import FORMAT_SUFFIXES, choice
from .view import Report

# The module and function that write each, and the suffixes that choose it beside its usual one.
_FORMATS = {
    "text": ("text.terminal", "render", (".log",)),
    "html": ("page", "render", (".htm",)),
    "markdown": ("text.markdown", "render", (".markdown",)),
    "json": ("exports.records", "render_json", ()),
    "csv": ("exports.records", "render_csv", ()),
    "hlog": ("exports.hlog", "render", ()),
    "hgrm": ("exports.hgrm", "render", ()),
    "perfetto": ("exports.perfetto", "render", (".perfetto.json", ".perfetto", ".pftrace")),
    "prometheus": ("exports.prometheus", "render", ()),
    "speedscope": ("exports.speedscope", "render", ()),
}
FORMATS = tuple(FORMAT_SUFFIXES)
FOR_PEOPLE = ("text", "html", "markdown")  # these hold the report's sentences too


def format_of(path: str) -> str:
    """The longest suffix that fits wins."""
    name = "." + os.path.basename(path).lower()
    fits = [
        (len(suffix), format)
        for format, usual in FORMAT_SUFFIXES.items()
        for suffix in (usual, *_FORMATS[format][2])
        if name.endswith(suffix)
    ]
    if not fits or "." not in name[1:]:
        suffixes = ", ".join(FORMAT_SUFFIXES.values())
        raise ValueError(f"{path} has no suffix that names a format. Give one, or use {suffixes}.")
    return max(fits)[1]


def render(report: Report, format: str) -> str:
    format = choice("format", format, FORMATS)
    if report.view.by_rank and format not in FOR_PEOPLE:
        raise ValueError(f"the figures by rank are only in the formats {', '.join(FOR_PEOPLE)}")
    if report.view.percentiles and format not in (*FOR_PEOPLE, "hgrm"):
        raise ValueError(f"percentiles is only for the formats {', '.join(FOR_PEOPLE)} and hgrm")
    module, function, _ = _FORMATS[format]
    return str(getattr(importlib.import_module(f".{module}", __package__), function)(report))

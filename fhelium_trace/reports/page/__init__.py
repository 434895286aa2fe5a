"""The report as one offline HTML file. The scripts beside this draw it from the data in it."""

import base64
import gzip
import hashlib
import json
import string
from importlib import resources

from ..header import provenance
from ..text.notebook import escaped
from ..view import Report
from .content import page_data

_SCRIPTS = (
    "theme.js",
    "elements.js",
    "names.js",
    "charts.js",
    "details.js",
    "columns.js",
    "listing.js",
    "state.js",
    "table.js",
    "ranks.js",
    "opening.js",
    "findings.js",
    "stacks.js",
    "flame.js",
    "lines.js",
    "profile.js",
    "timeline.js",
    "page.js",
)
_STYLES = ("page.css", "profile.css", "timeline.css")
_MOST_PLAIN_BYTES = 10**6  # up to this size, the page's data can be read and searched as text


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _embedded(data: str) -> str:
    """Nothing in it may end its element."""
    if len(data) <= _MOST_PLAIN_BYTES:
        return data.replace("<", "\\u003c")
    return base64.b64encode(gzip.compress(data.encode(), 4, mtime=0)).decode()


def render(report: Report) -> str:
    script = "\n".join(map(_asset, _SCRIPTS))
    title, *facts = provenance(report.run, 200) if not report.emptiness else ["fhelium_trace"]
    when_and_gpus = [*facts[:1], *facts[-2:-1]]
    return string.Template(_asset("page.html")).substitute(
        title=escaped(title),
        subtitle=escaped("; ".join(when_and_gpus) or f"{report.emptiness}".capitalize()),
        style="\n".join(map(_asset, _STYLES)),
        data=_embedded(json.dumps(page_data(report), allow_nan=False, separators=(",", ":"))),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )

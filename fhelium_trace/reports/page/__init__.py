"""The report as one offline HTML file. The scripts beside this draw it from the data in it."""

import base64
import hashlib
import json
import string
from importlib import resources

from ..header import provenance
from ..text.notebook import escaped
from ..view import Report
from .content import page_data

_SCRIPTS = (
    "elements.js",
    "names.js",
    "charts.js",
    "details.js",
    "columns.js",
    "listing.js",
    "state.js",
    "table.js",
    "ranks.js",
    "page.js",
)


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def render(report: Report) -> str:
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    title, *facts = provenance(report.run, 200) if not report.emptiness else ["fhelium_trace"]
    data = json.dumps(page_data(report), allow_nan=False, separators=(",", ":"))
    return string.Template(_asset("page.html")).substitute(
        title=escaped(title),
        subtitle=escaped("; ".join(facts[:3:2]) or f"{report.emptiness}".capitalize()),
        style=_asset("page.css"),
        data=data.replace("<", "\\u003c"),  # nothing in it may end the element
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )

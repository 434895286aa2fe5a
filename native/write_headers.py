"""Writes the headers that give C the numbers and names of three Python modules. The build runs it.

C includes them from generated/, so a compiler needs -Inative and -Ibuild.
"""

import json
import runpy
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
MODULES = {
    "layout": "data/layout.py",
    "thresholds": "runtime/core_thresholds.py",
    "environment": "runtime/environment.py",
}
# Kind.TEXT becomes KIND_TEXT. The members of these classes start with another word than their own.
_PREFIXES = {
    "ActivityColumn": "ACTIVITY",
    "EvidenceColumn": "EVIDENCE",
    "LineColumn": "COLUMN",
    "LineKind": "LINE",
    "LineSeries": "LINES",
    "OperandColumn": "OPERANDS",
    "SpanKind": "SPAN",
    "SpecialSource": "SOURCE",
}
_TYPES = {"<c": "char", "<B": "uint8_t", "<H": "uint16_t", "<I": "uint32_t", "<Q": "uint64_t"}
_TYPES |= {"<q": "int64_t", "<d": "double", "<f": "float"}


def _declaration(name: str, value: Any) -> str:
    if isinstance(value, type):
        prefix = _PREFIXES.get(name, name.upper())
        members = (f"{prefix}_{x} = {n}" for x, n in vars(value).items() if x.isupper())
        return f"enum {name} {{ {', '.join(members)} }};"
    if name.endswith("_FIELDS"):  # CALL_RECORD_FIELDS becomes CallRecord
        fields = "".join(f"{_TYPES[code]} {x}{size or ''}; " for x, code, *size in value)
        return f"typedef struct {{ {fields}}} {name[:-7].title().replace('_', '')};"
    if isinstance(value, list):
        kind = "char *const" if isinstance(value[0], str) else "uint8_t"
        return f"static const {kind} {name}[] = {{{json.dumps(value)[1:-1]}}};"
    return f"#define {name} {json.dumps(value)}"


def write_headers() -> None:
    """A header that is up to date keeps its time, so that nothing is compiled again."""
    (folder := ROOT / "build" / "generated").mkdir(parents=True, exist_ok=True)
    for header, module in MODULES.items():
        names = runpy.run_path(str(ROOT / "fhelium_trace" / module))
        lines = [f"/* From fhelium_trace/{module}. */", "#pragma once", "#include <stdint.h>"]
        lines += [_declaration(*each) for each in names.items() if not each[0].startswith("_")]
        path, text = folder / f"{header}.h", "\n".join([*lines, ""])
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_headers()

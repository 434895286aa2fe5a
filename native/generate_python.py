"""Writes the Python modules that share their numbers with C headers. `make generate` runs it.

The modules are committed, because the package must also install where there is no compiler.
"""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    "native/store/layout.h": "fhelium_trace/data/layout.py",
    "native/base/thresholds.h": "fhelium_trace/runtime/core_thresholds.py",
    "native/base/environment.h": "fhelium_trace/runtime/environment.py",
}
# NumPy and `struct` both understand these codes.
_CODES = {
    "char": "<c",
    "uint8_t": "<B",
    "uint16_t": "<H",
    "uint32_t": "<I",
    "uint64_t": "<Q",
    "int64_t": "<q",
    "double": "<d",
}
_DECLARATION = re.compile(
    r"#define (?P<macro>\w+) (?P<value>[^\n]+)"
    r"|enum (?P<enum>\w*) ?\{(?P<members>.*?)\};"
    r"|static const \w+ (?P<array>\w+)\[\w+\] =\s+\{(?P<items>.*?)\};"
    r"|static const char \*const (?P<texts>\w+)\[\] = \{(?P<lines>.*?)\};"
    r"|typedef struct \{(?P<fields>[^{}]*)\} (?P<struct>\w+);",
    re.DOTALL,
)


def _enum(tag: str, body: str) -> str:
    """A tagged enum becomes a class, whose members lose their first word."""
    members = [member.split("=") for member in body.split(",") if member.strip()]
    lines = [f"{name.strip()} = {int(value)}" for name, value in members]
    if not tag:
        return "\n".join(lines)
    return "\n".join([f"\n\nclass {tag}:", *(f"    {x.partition('_')[2]}" for x in lines), "\n"])


def _struct(name: str, body: str) -> str:
    """CallRecord becomes CALL_RECORD_FIELDS: each field's name, its code and any length."""
    lines = [re.sub(r"\B([A-Z])", r"_\1", name).upper() + "_FIELDS = ["]
    for field in body.split(";")[:-1]:
        kind, member, *length = re.findall(r"\w+", field)
        lines.append("    (" + ", ".join([f'"{member}"', f'"{_CODES[kind]}"', *length]) + "),")
    return "\n".join([*lines, "]"])


def _statement(found: re.Match[str]) -> str:
    if found["macro"]:
        ast.literal_eval(found["value"].strip())  # refuses an expression
        return f"{found['macro']} = {found['value'].strip()}"
    if found["array"]:
        return f"{found['array']} = {[int(item) for item in found['items'].split(',')]}"
    if found["texts"]:
        return f"{found['texts']} = [{found['lines']}]"
    if found["struct"]:
        return _struct(found["struct"], found["fields"])
    return _enum(found["enum"], found["members"])


def translate(header: str, text: str) -> str:
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    heading = f'"""Written by `make generate`. To read or change these, see {header}."""\n'
    module = "\n".join([heading, *map(_statement, _DECLARATION.finditer(code))])
    return re.sub(r"\n{4,}", "\n\n\n", module).rstrip() + "\n"


if __name__ == "__main__":
    for header, module in MODULES.items():
        text = (ROOT / header).read_text(encoding="utf-8")
        (ROOT / module).write_text(translate(header, text), encoding="utf-8")

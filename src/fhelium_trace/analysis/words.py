"""Names as people read them."""

import re
from collections.abc import Sequence


def printable(text: str) -> str:
    """The user's text, with nothing left in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def full_name(path: Sequence[str], key: str | None) -> str:
    return " > ".join(path) + ("" if key is None else f" [{key}]")


def kernel_name(name: str, width: int = 60) -> str:
    """Without the return type, namespaces and parameters, and cut short."""
    bare = re.sub(r"^void |\(anonymous namespace\)::|\b\w+::", "", printable(name))
    bare = bare.partition("(")[0] or bare
    return bare if len(bare) <= width else bare[: width - 3] + "..."

"""The IPython shell that this process is, in a notebook or a terminal. It never imports IPython."""

import sys
from typing import Any


def running_shell() -> Any:
    """None in a script, also in one that embeds a shell: such a shell has no parent application."""
    kind = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    shell = kind.instance() if kind and kind.initialized() else None
    return shell if shell and shell.parent else None


def cell_name(file: str) -> str | None:
    """As `In [3]`, if IPython has compiled a cell under this file name."""
    name_of = getattr(getattr(running_shell(), "compile", None), "format_code_name", None)
    label = name_of(file) if name_of else None
    return str(label[1]).replace("In[", "In [") if label else None

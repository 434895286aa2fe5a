"""Warnings that are given once and can never stop the program."""

import contextlib
import sys
import warnings

_given: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Warn, unless this process has already warned about `topic`."""
    if topic in _given:
        return
    _given.add(topic)
    text = f"fhelium_trace: {message}"
    try:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    except Exception:  # -W error must not turn our trouble into the program's
        with contextlib.suppress(Exception):
            sys.stderr.write(text + "\n")


def suggestion(word: str, choices: "list[str] | tuple[str, ...]") -> str:
    """A sentence that names the choice nearest to `word`, or nothing if none is near."""
    import difflib

    nearest = difflib.get_close_matches(word, choices, n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""

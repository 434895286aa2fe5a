"""The settings, their checks and their environment variables."""

import contextlib
import math
import numbers
import operator
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from . import thresholds
from .alerts import suggestion, warn_once

PREFIX = "FHELIUM_TRACE_"
MODES = ("off", "events", "sampled", "auto", "exact")
# The formats of a report, each with the suffix that `export` gives its file.
FORMAT_SUFFIXES = {
    "text": ".txt",
    "html": ".html",
    "markdown": ".md",
    "json": ".json",
    "csv": ".csv",
    "hlog": ".hlog",
    "hgrm": ".hgrm",
    "perfetto": ".trace.json",
    "prometheus": ".prom",
    "speedscope": ".speedscope.json",
}
_TRUE, _FALSE = ("1", "true", "yes", "on"), ("0", "false", "no", "off", "none")


class Settings(NamedTuple):
    mode: str = "auto"
    output: str | Literal[False] | None = None  # None: the user's cache directory
    report: bool = True
    ratio: float = thresholds.DEFAULT_RATIO
    gap_ms: float = thresholds.DEFAULT_GAP_MS
    nvtx: bool = False
    budget: float = thresholds.DEFAULT_BUDGET
    export: tuple[str, ...] = ()

    def directory(self) -> str | None:
        """Where runs are saved, or None if they are not."""
        return default_directory() if self.output is None else self.output or None


def default_directory() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(cache):
        below = {"darwin": "Library/Caches", "win32": "AppData/Local"}.get(sys.platform, ".cache")
        cache = os.path.join(os.path.expanduser("~"), below)
    return os.path.abspath(os.path.join(cache, "fhelium_trace"))


def make_output_directory(path: str) -> None:
    """The default one is private, as runs hold the names of the user's code."""
    os.makedirs(path, 0o700 if path == default_directory() else 0o777, exist_ok=True)


def number(name: str, value: Any, *, least: float = 0.0, inclusive: bool = True) -> float:
    """`value` as a finite float of at least `least`, or an error that names it."""
    if not isinstance(value, (int, float, numbers.Real)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    try:
        result = float(value)
    except OverflowError:
        result = math.inf
    # The upper bound keeps every sum of such numbers finite.
    if not least <= result < 1e200 or (result == least and not inclusive):
        bound = f"at least {least:g}" if inclusive else f"above {least:g}"
        raise ValueError(f"{name} must be finite and {bound}, not {value!r}")
    return result


def whole(name: str, value: Any, least: int, greatest: int = 2**62) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not least <= (result := operator.index(value)) <= greatest:
        bound = f"at least {least}" if result < least else f"at most {greatest}"
        raise ValueError(f"{name} must be {bound}, not {result}")
    return result


def function_argument(name: str, value: Any) -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(
            f"{name} must be a function, not {type(value).__name__}."
            " Pass `lambda: f(x)`, not `f(x)`."
        )
    return value  # type: ignore[no-any-return]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


def choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}")
    word = value.strip().lower()
    if word not in choices:
        raise ValueError(
            f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}."
            + suggestion(word, choices)
        )
    return word


def _output(name: str, value: Any) -> str | Literal[False] | None:
    if value is None or value is False:
        return value
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{name} must be a directory, or False to save nothing, not {value!r}")
    path = os.fsdecode(value)
    if not path or "\0" in path:
        raise ValueError(f"{name} must be a directory, or False to save nothing, not {value!r}")
    return os.path.abspath(os.path.expanduser(path))  # the program may change directory later


def as_share(value: Any) -> Any:
    """The number in a text such as "0.01" or "1%". Anything else stays as it is."""
    if isinstance(value, str):
        text = value.strip()
        with contextlib.suppress(ValueError):
            return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    return value


def _budget(name: str, value: Any) -> float:
    share = as_share(value)
    if isinstance(share, str) or not 0 < number(name, share, least=-1e200) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.01 or '1%', not {value!r}")
    return float(share)


def _export(name: str, value: Any) -> tuple[str, ...]:
    if value is None or value is False:
        return ()
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(words, (list, tuple)):
        raise TypeError(f"{name} must name formats, such as 'hlog,hgrm', not {value!r}")
    formats = (choice(f"a format in {name}", word, tuple(FORMAT_SUFFIXES)) for word in words)
    return tuple(dict.fromkeys(formats))


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "mode": lambda name, value: choice(name, value, MODES),
    "output": _output,
    "report": flag,
    "nvtx": flag,
    "budget": _budget,
    "export": _export,
    "ratio": lambda name, value: number(name, value, least=1, inclusive=False),
    "gap_ms": lambda name, value: number(name, value, inclusive=False),
}


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """`settings` with `changes` applied: all of them, or none and an error."""
    for name in changes:
        if name not in _CHECKS:
            raise TypeError(
                f"unknown setting {name!r}.{suggestion(name, Settings._fields)}"
                f" The settings are {', '.join(Settings._fields)}."
            )
    return settings._replace(**{name: _CHECKS[name](name, changes[name]) for name in changes})


def _parse(name: str, text: str) -> Any:
    word = text.lower()
    if name == "output":
        return False if word in _FALSE else None if word in _TRUE else text
    if name in ("report", "nvtx"):
        return True if word in _TRUE else False if word in _FALSE else text
    if name == "export":
        return False if word in _FALSE else text
    if name in ("mode", "budget"):
        return text
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name} must be a number, not {text!r}") from None


def variable(name: str) -> str:
    """The value of a setting's variable without outer spaces; empty if it is not set."""
    return os.environ.get(PREFIX + name.upper(), "").strip()


def from_environment() -> Settings:
    """The defaults, as changed by the variables. A wrong one warns and changes nothing."""
    settings = Settings()
    for name in Settings._fields:
        if text := variable(name):
            try:
                settings = changed(settings, {name: _parse(name, text)})
            except (TypeError, ValueError, OSError) as error:
                warn_once(name, f"{PREFIX}{name.upper()} is ignored: {error}")
    return settings

"""Numbers the versions of a function that is edited while an IPython shell runs."""

import types
import weakref
from collections.abc import Hashable

from ...data.identities import Label, with_version
from ...runtime.shell import running_shell
from ...runtime.thresholds import MOST_REGIONS
from ..api.options import Spec

_LITERALS = (str, bytes, int, float, complex, bool, type(None))


def _content(value: object) -> Hashable:
    """Without file names and line numbers, which change when anything else in a cell does."""
    if type(value) is types.CodeType:
        return value.co_code, value.co_names, value.co_varnames, _content(value.co_consts)
    if type(value) is tuple:
        return tuple(map(_content, value))
    if type(value) is frozenset:
        return frozenset(map(_content, value))
    return type(value).__name__, value if type(value) in _LITERALS and value == value else None


class _History:
    """Of the functions that have one name. One cell can define several, as with lambdas."""

    def __init__(self) -> None:
        self.version = 0
        self.cell: int | None = None  # the one that made the latest version
        self.contents: set[Hashable] = set()  # of the latest version
        self.known: dict[int, int] = {}  # each living code object's version, by its id

    def version_of(self, function: types.FunctionType, cell: int) -> int:
        """A definition that runs again, in a loop or as a closure, has the same code object."""
        code = function.__code__
        if id(code) not in self.known:
            keywords = tuple((function.__kwdefaults__ or {}).items())
            content = _content((code, function.__defaults__, keywords))
            if content not in self.contents and cell != self.cell:
                self.version, self.cell, self.contents = self.version + 1, cell, set()
            if len(self.contents) < MOST_REGIONS:
                self.contents.add(content)
            self.known[id(code)] = self.version
            weakref.finalize(code, self.known.pop, id(code), None)
        return self.known[id(code)]


_histories: dict[tuple[str, str, str], _History] = {}


def versioned(spec: Spec, function: types.FunctionType) -> Spec:
    """The spec of this version's own region. Outside a shell, a function has only one version."""
    key, shell = (spec.name, str(function.__module__), function.__qualname__), running_shell()
    if not shell or (key not in _histories and len(_histories) >= MOST_REGIONS):
        return spec
    version = _histories.setdefault(key, _History()).version_of(function, shell.execution_count)
    return spec._replace(module=with_version(Label(spec.name, spec.module), version).module)

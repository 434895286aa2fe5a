"""The IPython extension: `%%fhelium` shows the report of one cell.

A cell magic is a plain function, in which a cell could neither await nor fail as usual. So the
magic's line is rewritten into a statement that starts the measuring, IPython runs the cell like any
other, and the report is shown when IPython says that the cell has ended.
"""

import ast
import itertools
import keyword
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython.core.error import UsageError
from IPython.display import display

from .recording import session
from .recording.live_recording import is_sampling
from .recording.own_work import own_work
from .runtime.shell import running_shell

if TYPE_CHECKING:
    from ._stretch import Stretch

_NAME = "fhelium"
_CALL = f"get_ipython().run_cell_magic({_NAME!r}, "
_NO_SAMPLES = (
    "The cell's lines were not sampled. That needs the native recorder, and mode sampled, auto or"
    " exact."
)


class _Cell(NamedTuple):
    depth: int  # the cells that were open, with this one
    stretch: "Stretch"
    variable: str | None = None  # for its snapshot, or empty. None until the magic's line has run


class _Extension:
    def __init__(self, shell: Any) -> None:
        self._shell, self._runs = shell, itertools.count()
        self._cells: list[_Cell] = []
        self._usual_code_name = shell.compile.get_code_name

    def load(self) -> None:
        session.shell_events.follow()  # first, so that the report is made after the cell's time
        self._shell.register_magic_function(self._magic, "cell", _NAME)
        self._shell.input_transformers_post.append(self._rewrite)
        self._shell.events.register("pre_run_cell", self._begin_early)
        self._shell.events.register("post_run_cell", self._end)
        self._shell.compile.get_code_name = self._code_name

    def unload(self) -> None:
        del self._shell.magics_manager.magics["cell"][_NAME]
        self._shell.input_transformers_post.remove(self._rewrite)
        self._shell.events.unregister("pre_run_cell", self._begin_early)
        self._shell.events.unregister("post_run_cell", self._end)
        self._shell.compile.get_code_name = self._usual_code_name

    def _rewrite(self, lines: list[str]) -> list[str]:
        """IPython has made one call of the whole cell. Each line gets its own number back."""
        if len(lines) != 1 or not lines[0].startswith(_CALL):
            return lines
        try:
            line, body = ast.literal_eval("(" + lines[0].removeprefix(_CALL))
            own = body.splitlines(keepends=True)
        except (SyntaxError, ValueError, TypeError, AttributeError):  # the user wrote that call
            return lines
        blank = list(itertools.takewhile(str.isspace, own))  # IPython would drop them
        code = self._shell.input_transformer_manager.transform_cell(body)
        return [f"{_CALL}{line!r}, None)\n", *blank, *code.splitlines(keepends=True)]

    def _code_name(self, raw_code: str, code: str, number: int) -> str:
        """Jupyter names a cell's file by its text. If two runs of a cell had one name, a line that
        runs once in each would seem to repeat, and so would not count as set-up."""
        mark = f"\n# {next(self._runs)}" if code.startswith(_CALL) else ""
        return str(self._usual_code_name(raw_code + mark, code + mark, number))

    def _magic(self, line: str, cell: str | None) -> None:
        """Show where this cell's time went: its findings, lines and regions.

        `%%fhelium name` also keeps the cell's Snapshot in the variable `name`.
        """
        variable = line.partition("#")[0].strip()
        if variable and (not variable.isidentifier() or keyword.iskeyword(variable)):
            raise UsageError(
                f"%%{_NAME} takes only the name of a variable for the cell's snapshot, not"
                f" {variable!r}. The code to time goes on the lines below."
            )
        if not running_shell():
            raise UsageError(
                f"%%{_NAME} needs IPython or Jupyter itself, and not a shell inside a script."
                " Run that script with `fhelium-trace run`."
            )
        if cell is not None:  # code has called the magic, so there is no cell yet
            self._shell.run_cell(f"%%{_NAME} {line}\n{cell}").raise_error()
        elif session.shell_events.open_cells:  # a silent execution is no cell, and shows nothing
            self._begin()
            self._cells[-1] = self._cells[-1]._replace(variable=variable)

    def _begin_early(self, info: Any) -> None:
        """The first sample is taken at once. It must not be charged to the cell's first line."""
        if info.raw_cell.split(maxsplit=1)[:1] == [f"%%{_NAME}"]:
            self._begin()

    @own_work
    def _begin(self) -> None:
        depth = session.shell_events.open_cells
        if depth > (self._cells[-1].depth if self._cells else 0):
            current = session.current
            current.pause()
            try:
                from ._stretch import Stretch  # not before: the user may yet configure NumPy

                current.sample_from_now()
                self._cells.append(_Cell(depth, Stretch()))
            finally:
                current.resume()

    @own_work
    def _end(self, result: Any) -> None:
        if not self._cells or self._cells[-1].depth <= session.shell_events.open_cells:
            return
        if (cell := self._cells.pop()).variable is None:
            return
        remarks = [] if is_sampling(session.current.settings) else [_NO_SAMPLES]
        snapshot = cell.stretch.snapshot(remarks)
        if cell.variable:
            self._shell.user_ns[cell.variable] = snapshot
        display(snapshot)  # type: ignore[no-untyped-call]


_loaded: list[_Extension] = []


def load(shell: Any) -> None:
    unload()
    _loaded.append(_Extension(shell))
    _loaded[0].load()


def unload() -> None:
    while _loaded:
        _loaded.pop().unload()

"""Hears when an IPython shell starts to run the user's code, and when it waits for more."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ...runtime import imports
from ...runtime.shell import running_shell

_START_UP = "IPython.core.shellapp"


def _is_starting_up() -> bool:
    """IPython is loading extensions, or running start-up files or the script that it was given."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != _START_UP:
        frame = frame.f_back
    return frame is not None


class ShellEvents:
    """A cell can run other cells, as `%%capture` does. A widget's callback is in no cell."""

    def __init__(self, pause: Callable[[], None], resume: Callable[[], None]) -> None:
        self._pause, self._resume = pause, resume
        self._is_following = False
        self.open_cells = 0

    def await_shell(self) -> None:
        """Follow the shell that this process may go on to make."""

        def hook(module: Any) -> None:
            def init_code(app: Any) -> None:
                self.follow(is_starting_up=True)
                usual(app)

            usual = module.InteractiveShellApp.init_code
            module.InteractiveShellApp.init_code = init_code

        imports.when_imported(_START_UP, hook)

    def follow(self, *, is_starting_up: bool = False) -> None:
        """It does nothing while there is no shell, or if it follows one already."""
        if self._is_following or not (shell := running_shell()):
            return
        self._is_following, running = True, shell.displayhook.exec_result
        self.open_cells = int(bool(running and not running.info.silent))
        shell.events.register("pre_execute", self._resume)
        shell.events.register("pre_run_cell", self._begin_cell)
        shell.events.register("post_execute", self._pause_if_waiting)
        shell.events.register("post_run_cell", self._end_cell)
        if is_starting_up or _is_starting_up():
            self._pause_after_start_up(shell)

    def _pause_after_start_up(self, shell: Any) -> None:
        """No event says that the shell begins to wait for its first cell."""
        owner, name = (shell.kernel, "start") if hasattr(shell, "kernel") else (shell, "mainloop")
        usual: Any = getattr(owner, name, None)

        def wait_for_cells(*args: Any, **kwargs: Any) -> Any:
            setattr(owner, name, usual)
            self._pause()
            return usual(*args, **kwargs)

        if usual is not None:
            setattr(owner, name, wait_for_cells)

    def _begin_cell(self, info: Any) -> None:
        self.open_cells += 1

    def _end_cell(self, result: Any) -> None:
        """IPython also ends an empty cell, which it has not begun."""
        if result is None or result.info.raw_cell.strip():
            self.open_cells = max(0, self.open_cells - 1)
        self._pause_if_waiting()

    def _pause_if_waiting(self) -> None:
        if not (self.open_cells or _is_starting_up()):
            self._pause()

"""Stops timing the functions that prove tiny, and now and then looks whether they still are."""

import _thread
import contextlib
import os
import time

from ...runtime import thresholds
from .. import backend

# Taken before gevent or the like can replace them.
_start_thread, _new_lock, _sleep = _thread.start_new_thread, _thread.allocate_lock, time.sleep


class OnProbation:
    """A mix-in for a timer, which counts steps: a function's returns, and a generator's yields."""

    left: int  # these three are as in a native Timer
    spent_ns: int
    is_partial: bool

    def switch_off(self) -> None:
        raise NotImplementedError

    def switch_on(self) -> None:
        raise NotImplementedError

    def count(self, steps: int) -> None:
        self._steps, self._began_ns = steps, backend.core.now_ns()
        self.left, self.spent_ns = steps, 0

    def review(self) -> None:
        """The steps have been counted. A first verdict takes effect a step later, because it is
        a step that marks its region as partial."""
        is_tiny = self.spent_ns < self._steps * thresholds.TINY_CALL_NS
        elapsed_ns = backend.core.now_ns() - self._began_ns
        if self._steps > 1 and not (is_tiny and elapsed_ns < self._steps * thresholds.TINY_GAP_NS):
            self.count(thresholds.TINY_CALLS)
        elif not self.is_partial:
            self.is_partial = True
            self.count(1)
        else:
            self.switch_off()
            _resting.add(self)


class _Resting:
    """The timers that are off. A thread switches them on again, and ends when there are none. The
    `threading` module does not know of it, so the program does not see it there."""

    def __init__(self) -> None:
        self._timers: list[OnProbation] = []
        self._running, self._wake = _new_lock(), _new_lock()
        self._wake.acquire()
        self._thread_id, self._must_end = 0, False

    def add(self, timer: OnProbation) -> None:
        self._timers.append(timer)
        self._start()

    def _start(self) -> None:
        if self._timers and not self._must_end and self._running.acquire(blocking=False):
            try:
                _start_thread(self._run, ())
            except RuntimeError:  # Python is ending, or may have no more threads
                self._running.release()

    def _switch_all_on(self) -> None:
        for _ in range(len(self._timers)):
            timer = self._timers.pop()
            timer.count(thresholds.TINY_AGAIN_CALLS)
            timer.switch_on()

    def _run(self) -> None:
        self._thread_id = _thread.get_native_id()
        try:
            while not self._must_end:
                self._wake.acquire(timeout=thresholds.TINY_REST_S)
                if not self._timers:
                    break
                self._wake.acquire(timeout=thresholds.TINY_REST_EACH_S * len(self._timers))
                self._switch_all_on()
        finally:
            self._running.release()
        self._start()

    def end_thread(self) -> None:
        """Before a fork: Python warns of one in a process that has threads."""
        self._must_end = True
        while self._running.locked() or os.path.exists(f"/proc/self/task/{self._thread_id}"):
            with contextlib.suppress(RuntimeError):
                self._wake.release()
            _sleep(1e-4)
        self._switch_all_on()
        self._must_end = False

    def forget_thread(self) -> None:
        self._thread_id, self._running = 0, _new_lock()


_resting = _Resting()
os.register_at_fork(before=_resting.end_thread, after_in_child=_resting.forget_thread)

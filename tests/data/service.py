"""Made the saved run beside it: FHELIUM_TRACE_OUTPUT=service python service.py"""

import os
import signal
import time

import numpy as np

import fhelium_trace as ft


def serve(size):
    with ft.timed_region("step"):
        matrix = np.ones((size, size))
        matrix @ matrix


ft.instrument_blas()
serve(64)
for request in range(131):  # all but the last few are folded
    if os.fork() == 0:
        serve(32 + request % 2)
        os._exit(0)
    os.wait()
    time.sleep(0.03)
time.sleep(3)
os.kill(os.getpid(), signal.SIGKILL)

import time

import fhelium_trace as ft


def load_batch():
    time.sleep(0.001)


for _ in range(10):
    with ft.timed_region("step"):
        load_batch()

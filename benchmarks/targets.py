"""What the benchmarks share: a heading, and a list of targets that sets the exit status."""

import fhelium_trace as ft


def print_machine():
    process = ft.snapshot().to_dict()["processes"][0]
    gpus = ", ".join(device["name"] for device in process["cuda"]["devices"]) or "no GPU"
    versions = ", ".join(f"{name} {version}" for name, version in process["versions"].items())
    print(f"{gpus}, driver {process['cuda']['driver']}; {process['cpu']['model']}")
    print(f"{process['recorder']} recorder; {versions}\n")


class Targets:
    def __init__(self):
        self.missed = 0

    def check(self, met, text):
        self.missed += not met
        print(f"{'met   ' if met else 'MISSED'}  {text}", flush=True)

    @property
    def status(self):
        return int(self.missed > 0)

"""Scenes: small programs whose true verdicts are known from how they are built.

A scene is a function that sets its data up and returns a step. benchmarks/scenes.py repeats the
step, and compares the regions' verdicts with the truth. Its docstring says why that is the truth.
"""

from collections.abc import Callable
from typing import NamedTuple

SCENES = {}
NO_FLAG = "no flag"


class Scene(NamedTuple):
    build: Callable
    truth: dict
    cause: str | None
    holds: Callable | None


class Script(NamedTuple):
    """What a scene returns in place of a step, if it needs a process of its own. The script runs
    once, unedited, under `fhelium-trace run`."""

    source: str
    variables: tuple = ()


def scene(*, cause=None, holds=None, **truth):
    """`truth` has a verdict for each named region, with " !" after it if the region is flagged.

    Verdicts joined by "|" are all right. NO_FLAG allows any verdict without a flag.
    `cause` is that of the run's first finding.
    `holds` is a further test of the snapshot. Those two apply in modes `auto` and `exact`.
    """

    def add(build):
        SCENES[build.__name__] = Scene(build, truth, cause, holds)
        return build

    return add

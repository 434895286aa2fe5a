"""The timeline against a scene of known times, on a real GPU."""

import pytest

import fhelium_trace as ft
from fhelium_trace.analysis.steps.timelines import Timelines

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("recorder", ["native"])]
SCENE = """
        def step(number):
            cpu_work(60 if number == 70 else 6)
            gpu.launch(3), gpu.launch(1)
            torch.cuda.synchronize()
        with ft.timed_region("main"):
            for number in range(120):
                CALL
"""


@pytest.mark.parametrize("mode", ["auto", "exact"])
@pytest.mark.parametrize("call", ["step(number)", "ft.timed(step)(number)"])
def test_a_step_has_the_scenes_kernels_and_gap(run, mode, call):
    run(SCENE.replace("CALL", call), FHELIUM_TRACE_MODE=mode)
    snapshot = ft.load()
    timelines = Timelines(snapshot._run, snapshot._analysis)
    typical, slow, *_ = timelines.all[0].steps
    assert (timelines.all[0].region is None) == (call == "step(number)")
    for step, idle_ms in ((typical, 6), (slow, 60)):
        picture = timelines.picture(step.of, step.of.work_end_ns())
        kernels_ms = [(x.end_ns - x.start_ns) / 1e6 for x in picture.gpu[0].bars if x.is_own]
        assert kernels_ms == pytest.approx([3, 1], rel=0.05)
        gap = max(picture.gaps, key=lambda each: each.end_ns - each.start_ns)
        assert (gap.end_ns - gap.start_ns) / 1e6 == pytest.approx(idle_ms, rel=0.1)
        assert gap.meanwhile[0][0].cause == "cpu"

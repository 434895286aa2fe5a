"""The profile of programs with one known fault each, on a real GPU."""

import json
from pathlib import Path

import pytest
from profiles import profiled
from real_gpu import needs

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("in_tmp_path")]
TORCH = "import torch\nx = torch.rand(2048, 2048, device='cuda')\n(x @ x).sum().item()\n"
FAULTS = {
    "planning": """
torch.backends.cudnn.benchmark = True
layer = torch.nn.Conv2d(32, 32, 5).cuda()
for height in range(60, 85):
    layer(torch.rand(4, 32, height, 96, device="cuda"))  # <- fault
""",
    "launching": """
small = torch.ones(8, device="cuda")
for _ in range(200_000):
    small.mul_(1)  # <- fault
""",
    "copy": """
batch = torch.rand(4096, 4096)
for _ in range(100):
    batch.cuda()  # <- fault
""",
    "gpu-wait": """
for _ in range(200):
    y = x @ x @ x @ x @ x @ x @ x @ x
    y[0, 0].item()  # <- fault
""",
    "allocation": """
for _ in range(300):
    torch.cuda.empty_cache(), torch.empty(1 << 28, device="cuda")  # <- fault
""",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_faults_line_has_most_steady_time_with_its_cause(cause):
    run = profiled(TORCH + FAULTS[cause])
    assert run.most_steady() == ("fault", cause)
    assert run.total_ms() == pytest.approx(run.wall_ms, rel=0.03)


@needs("cupy")
def test_cupy_plans_a_transform_for_each_new_length():
    run = profiled("""
        import cupy
        for length in range(7000, 7040):
            cupy.fft.fft(cupy.ones(length, "complex64"))  # <- fault
    """)
    assert run.most_steady() == ("fault", "planning")


def test_layers_that_end_faster_than_they_can_be_read_keep_their_callers():
    run = profiled(
        TORCH
        + """
net = torch.nn.Sequential(*(torch.nn.Sequential(torch.nn.LayerNorm(8)) for _ in range(99))).cuda()
small = net(torch.ones(8, device="cuda")).detach()
for _ in range(1500):
    net(small)
"""
    )
    lost = [x for x in run.snapshot.profile if Path(x.file).name != "program.py"]
    assert sum(x.host_ms - x.setup_ms for x in lost) < 0.015 * (run.wall_ms - run.snapshot.setup_ms)


def test_backward_gets_its_kernels_and_a_sleep_gets_the_idle_time():
    run = profiled(
        TORCH
        + """
import time
x.requires_grad_()
for _ in range(100):
    loss = (x @ x).sum()  # <- forward
    loss.backward()  # <- backward
    torch.cuda.synchronize()
    time.sleep(0.01)  # <- idle
"""
    )
    forward, backward = (run.ms(mark, field="kernel_ms") for mark in ("forward", "backward"))
    assert backward == pytest.approx(2 * forward, rel=0.3)
    assert run.ms("idle", field="idle_ms") == pytest.approx(run.ms("idle"), rel=0.1)


def test_each_line_gets_the_share_that_it_measured_itself():
    run = profiled(
        TORCH
        + """
import asyncio, collections, json, time, zlib
now, spent = time.perf_counter, collections.Counter()
big, data, batch = 7**60_000, bytes(range(256)) * 4096, torch.rand(2048, 2048)

def steps():
    for _ in range(500): yield x[0].mul_(1)  # <- generator

async def task():
    (x @ x @ x @ x @ x @ x @ x @ x @ x).sum().item()  # <- coroutine

async def main():
    ending = now() + 5
    while now() < ending:
        began = now()
        big * big  # <- operator
        spent["operator"] += now() - began; began = now()
        zlib.compress(data)  # <- call
        spent["call"] += now() - began; began = now()
        batch.cuda()  # <- upload
        spent["upload"] += now() - began; began = now()
        time.sleep(0.003)  # <- sleep
        spent["sleep"] += now() - began; began = now()
        list(steps())  # <- consumer
        spent["generator consumer"] += now() - began; began = now()
        await task()
        spent["coroutine"] += now() - began

asyncio.run(main())
print(json.dumps(spent))
"""
    )
    for marks, seconds in json.loads(run.result.stdout).items():
        found_ms = sum(map(run.ms, marks.split()))
        assert found_ms == pytest.approx(1000 * seconds, abs=0.04 * 5000), marks
    assert run.total_ms() == pytest.approx(run.wall_ms, rel=0.03)

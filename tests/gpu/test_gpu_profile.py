"""The profile of programs with one known fault each, on a real GPU."""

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
    torch.empty(1 << 28, device="cuda"), torch.cuda.empty_cache()  # <- fault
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

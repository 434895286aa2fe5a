"""How often measure_paired reports a false difference, and finds a planted 5% slowdown."""

import sys
from collections import Counter

import torch
from spin import Spinner
from targets import Targets, print_machine

from fhelium_trace.benchmarks.timing import measure_paired

TRIALS, RUNS = 200, 20


def verdicts(first, second):
    return Counter(
        measure_paired(first, second, warmup=2, runs=RUNS)["verdict"] for _ in range(TRIALS)
    )


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs an NVIDIA GPU.")
    gpu, targets = Spinner(), Targets()
    x = torch.randn(1024, 1024, device="cuda", dtype=torch.float16)
    print_machine()
    for name, function in (
        ("a 1 ms kernel", lambda: gpu.launch(1)),
        ("a small GEMM", lambda: x @ x),
    ):
        found = verdicts(function, function)
        wrong = found["faster"] + found["slower"]
        targets.check(wrong <= 0.05 * TRIALS, f"{name} against itself: {dict(found)}")
    found = verdicts(lambda: gpu.launch(1.05), lambda: gpu.launch(1))
    targets.check(found["slower"] >= 0.95 * TRIALS, f"1.05 ms against 1 ms: {dict(found)}")
    return targets.status


if __name__ == "__main__":
    sys.exit(main())

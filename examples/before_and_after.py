"""Follows the advice of eight findings, and sets each predicted saving against the measured one.

It needs a GPU. The exit status is 1 if a finding is missing or keeps a third of its saving, or if
more than one prediction is over 25% off.
"""

import sys

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh

import fhelium_trace as ft

CALLS, N = 200, 2048
CASES = []
generator = np.random.default_rng(0)


def case(kind, change, calls=CALLS):
    """The decorated function sets its data up, and returns the step before and after the change."""
    return lambda build: CASES.append((kind, change, calls, build))


def smooth(values):
    """CPU work that needs nothing from the GPU."""
    return np.fft.irfft(np.fft.rfft(values) * 0.5)


def solver(matvec, n):
    """ARPACK runs on the CPU, and hands control back whenever it needs a product."""
    operator = LinearOperator((n, n), matvec=ft.timed(matvec, name="matvec"), dtype=np.float64)
    starts = np.random.default_rng(0)  # the same problems before and after, and none twice
    return lambda: eigsh(operator, k=4, v0=starts.random(n), tol=1e-3, return_eigenvectors=False)


@case("repeated-upload", "RCI solver: keep the matrix on the GPU", calls=5)
def solver_that_uploads_its_matrix():
    matrix = generator.standard_normal((N, N))
    matrix += matrix.T
    resident = torch.from_numpy(matrix).cuda()

    def before(x):
        on_gpu = torch.from_numpy(matrix).cuda()
        return (on_gpu @ torch.from_numpy(x).cuda()).cpu().numpy()

    def after(x):
        return (resident @ torch.from_numpy(x).cuda()).cpu().numpy()

    return solver(before, N), solver(after, N)


@case("lost-overlap", "RCI solver: apply the CPU's term before reading the GPU's", calls=5)
def solver_with_a_term_on_each_side():
    n = 8 * N
    dense = torch.randn(n, n, dtype=torch.float64, device="cuda")
    dense = dense + dense.T
    low_rank = generator.standard_normal((64, n)) / n

    def on_cpu(x):
        return np.einsum("kn,k->n", low_rank, np.einsum("kn,n->k", low_rank, x))

    def before(x):
        product = (dense @ torch.from_numpy(x).cuda()).cpu().numpy()
        return product + on_cpu(x)

    def after(x):
        product = dense @ torch.from_numpy(x).cuda()
        return on_cpu(x) + product.cpu().numpy()

    return solver(before, n), solver(after, n)


@case("repeated-upload", "upload the weights once")
def weights_with_each_batch():
    weights = torch.rand(2 * N, 2 * N)
    resident, batch = weights.cuda(), torch.rand(2 * N, 2 * N, device="cuda")
    return lambda: (batch @ weights.cuda()).sum().item(), lambda: (batch @ resident).sum().item()


@case("round-trip", "use the device's array, and drop its download")
def two_routines_with_numpy_between():
    state, on_host = torch.rand(N, N, device="cuda"), torch.empty(N, N)

    def before():
        on_host.copy_(state.add_(1))
        return (on_host.cuda() @ state).sum().item()

    def after():
        return (state.add_(1) @ state).sum().item()

    return before, after


@case("lost-overlap", "prepare the next batch before .item()")
def loss_read_too_early():
    matrix, signal = torch.rand(2 * N, 2 * N, device="cuda"), generator.random(1 << 17)

    def before():
        loss = (matrix @ matrix).sum().item()
        return loss, smooth(signal)

    def after():
        loss, batch = (matrix @ matrix).sum(), smooth(signal)
        return loss.item(), batch

    return before, after


@case("transfer-bound", "upload from a pinned buffer")
def pageable_upload():
    matrix = torch.rand(2 * N, 2 * N, device="cuda")

    def step(batch):
        batch[0, 0] += 1
        return (batch.cuda() @ matrix).sum().item()

    pageable = torch.rand(N, 2 * N)
    pinned = pageable.pin_memory()
    return lambda: step(pageable), lambda: step(pinned)


@case("transfer-bound", "download into a pinned buffer")
def pageable_download():
    left, right = torch.rand(N, N, device="cuda"), torch.rand(N, 2 * N, device="cuda")
    pageable, pinned = torch.zeros(N, 2 * N), torch.zeros(N, 2 * N).pin_memory()
    return lambda: pageable.copy_(left @ right), lambda: pinned.copy_(left @ right)


@case("host-bound", "drop empty_cache(), and so reuse the buffers")
def cache_emptied_in_each_call():
    def after():
        return sum(
            each[0] for each in [torch.ones(1 << 23, device="cuda") for _ in range(8)]
        ).item()

    def before():
        total = after()
        torch.cuda.empty_cache()
        return total

    return before, after


def run(step, calls):
    step()
    ft.reset()
    for _ in range(calls):
        with ft.timed_region("step"):
            step()
    return ft.snapshot(wait=True)


def gain_ms(finding):
    """A finding whose time an earlier one has claimed has only its time at stake."""
    return finding.saving_ms or finding.at_stake_ms


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This example needs an NVIDIA GPU.")
    ft.configure(report=False, output=False)
    print(f"{'finding':17}{'predicted':>11}{'measured':>11}{'error':>7}  afterwards  change")
    far_off = wrong = 0
    for kind, change, calls, build in CASES:
        before, after = (run(step, calls) for step in build())
        found = [each for each in before.findings if each.kind == kind and each.cause][:1]
        advice = [each.advice for each in found]
        predicted = sum(map(gain_ms, found))
        left = sum(gain_ms(each) for each in after.findings if each.advice in advice and each.cause)
        measured = before.region("step").host.total_ms - after.region("step").host.total_ms
        stays = left > predicted / 3
        error = predicted / measured - 1
        far_off, wrong = far_off + (abs(error) > 0.25), wrong + (stays or not predicted)
        print(
            f"{kind:17}{predicted:8.0f} ms{measured:8.0f} ms{error:+7.0%}"
            f"  {'stays' if stays else 'gone':10}  {change}"
        )
    return int(far_off > 1 or wrong > 0)


if __name__ == "__main__":
    sys.exit(main())

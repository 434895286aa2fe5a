"""Scenes written by a model that had not read the rules."""

from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import jax
import jax.numpy as jnp
import numpy as np
import torch
from spin import cpu_work

import fhelium_trace as ft

from . import NO_FLAG, scene


def _normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def _mlp(width, depth):
    layers = []
    for _ in range(depth):
        layers += [torch.nn.Linear(width, width, device="cuda"), torch.nn.Tanh()]
    return torch.nn.Sequential(*layers)


@scene(train_step="async !", log_loss="backlog !")
def torch_training_with_loss_logging():
    """Forward and backward are eight fp32 GEMMs of 103 GFLOP, 16 ms, launched in about 1 ms.

    Logging reads four bytes, and so waits out the other 15 ms.
    """
    model = _mlp(4096, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    inputs = torch.randn(3072, 4096, device="cuda")
    targets = torch.rand(3072, 4096, device="cuda")
    history = []

    @ft.timed("train_step")
    def train_step():
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    def step():
        loss = train_step()
        with ft.timed_region("log_loss"):
            history.append(loss.item())

    return step


@scene(relax="launch-bound !")
def cupy_jacobi_on_a_small_grid():
    """100 sweeps of a 48 x 48 grid are 600 kernels of under 2 µs, about 1 ms on the GPU.

    With its slicing, each costs 10 to 15 µs on the host, 6 to 9 ms in all.
    """
    u = cp.zeros((48, 48))
    u[0] = 1.0
    source = cp.full((46, 46), 1e-4)

    @ft.timed("relax")
    def relax():
        for _ in range(100):
            neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            u[1:-1, 1:-1] = 0.25 * (neighbours + source)

    def step():
        relax()
        return float(u[24, 24])

    return step


@scene(calibrate="transfer-bound !")
def cupy_flat_field_round_trip():
    """A 25 MB frame goes up from a NumPy array and comes back into one, 5 to 17 ms in all.

    The three elementwise kernels between the copies move 200 MB, under 0.1 ms.
    """
    frame = _normal(2048, 3072)
    dark = cp.full(frame.shape, 0.02, dtype=cp.float32)
    gain = cp.full(frame.shape, 1.1, dtype=cp.float32)

    @ft.timed("calibrate")
    def calibrate(raw):
        return cp.asnumpy(cp.maximum((cp.asarray(raw) - dark) * gain, 0))

    def step():
        return calibrate(frame)

    return step


@scene(answer_query="host-bound !")
def torch_search_behind_a_slow_tokenizer():
    """Tokenizing takes 12 ms on the host, with nothing queued on the GPU.

    The lookup, a product with a 51 MB index and two tiny copies take under 0.5 ms.
    """
    embeddings = torch.randn(30_000, 256, device="cuda")
    index = torch.randn(50_000, 256, device="cuda")

    def tokenize():
        cpu_work(12)
        return list(range(100, 164))

    @ft.timed("answer_query")
    def answer_query():
        tokens = torch.tensor(tokenize(), device="cuda")
        query = embeddings[tokens].mean(dim=0)
        return (index @ query).argmax().item()

    def step():
        return answer_query()

    return step


@scene(encode="async !", upload_labels="backlog !")
def torch_small_upload_behind_a_forward_pass():
    """The encoder is five fp32 GEMMs of 137 GFLOP, 14 ms, launched in about 0.3 ms.

    The labels are 32 kB and take microseconds to copy, but a blocking upload on the same stream
    first waits for the encoder.
    """
    model = _mlp(4096, 5).eval()
    inputs = torch.randn(4096, 4096, device="cuda")
    labels = torch.randint(0, 4096, (4096,))

    @torch.no_grad()
    def step():
        with ft.timed_region("encode"):
            logits = model(inputs)
        with ft.timed_region("upload_labels"):
            expected = labels.to("cuda")
        return (logits.argmax(dim=1) == expected).sum().item()

    return step


@scene(advance="async !", write_log=NO_FLAG, check_energy="backlog !")
def jax_simulation_with_an_energy_check():
    """The jitted update is six full-precision GEMMs of 137 GFLOP, 16 ms, dispatched in under 1 ms.

    The log is 1 ms of plain CPU code. Reading the energy, one scalar, waits out the other 14 ms.
    """
    coupling = jnp.asarray(_normal(4096, 4096) / 32)
    state = jnp.asarray(_normal(4096, 4096, seed=1))

    @jax.jit
    def advance(coupling, state):
        for _ in range(6):
            state = jnp.tanh(jnp.matmul(coupling, state, precision="highest"))
        return state, jnp.mean(state**2)

    def step():
        nonlocal state
        with ft.timed_region("advance"):
            state, energy = advance(coupling, state)
        with ft.timed_region("write_log"):
            cpu_work(1)
        with ft.timed_region("check_energy"):
            if not np.isfinite(float(energy)):
                raise FloatingPointError("the simulation diverged")

    return step


@scene(orthogonalize="device-bound")
def jax_newton_schulz():
    """Three iterations are six full-precision GEMMs of 137 GFLOP, 16 ms.

    The region starts on an idle GPU, dispatches in under 1 ms, and reads its own residual.
    """
    matrix = jnp.asarray(_normal(4096, 4096) / 160)

    @jax.jit
    def iterate(x):
        for _ in range(3):
            gram = jnp.matmul(x.T, x, precision="highest")
            x = 1.5 * x - 0.5 * jnp.matmul(x, gram, precision="highest")
        return x, jnp.linalg.norm(gram - jnp.eye(len(gram)))

    @ft.timed("orthogonalize")
    def orthogonalize(x):
        x, residual = iterate(x)
        return x, float(residual)

    def step():
        return orthogonalize(matrix)

    return step


@scene(rollout="device-bound")
def torch_recurrence_in_a_cuda_graph():
    """One graph holds 150 fp32 GEMMs of 2.1 GFLOP, about 50 µs each, with a tanh after each.

    Its 300 short kernels run back to back for 8 ms, and the region reads their result.
    """
    weights = torch.randn(1024, 1024, device="cuda") / 24
    start = torch.randn(1024, 1024, device="cuda")
    static_start = start.clone()

    def recur(hidden):
        for _ in range(150):
            hidden = torch.tanh(hidden @ weights)
        return hidden.square().mean()

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        recur(static_start)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        activity = recur(static_start)

    def step():
        # The graph holds only addresses, so the step keeps the weights alive.
        with ft.timed_region("rollout"):
            static_start.copy_(start)
            graph.replay()
            return activity.item(), weights

    return step


@scene(classify_batch="device-bound")
def torch_inference_with_pinned_prefetch():
    """The model is five fp32 GEMMs of 137 GFLOP, 14 ms, and the region reads its predictions.

    The next batch, 67 MB of pinned memory, goes up on a side stream in under 3 ms, wholly hidden
    behind the kernels.
    """
    model = _mlp(4096, 5).eval()
    staged = torch.randn(4096, 4096).pin_memory()
    buffers = [staged.cuda(), staged.cuda()]
    copier = torch.cuda.Stream()

    @torch.no_grad()
    def step():
        with ft.timed_region("classify_batch"):
            current, following = buffers
            torch.cuda.current_stream().wait_stream(copier)
            with torch.cuda.stream(copier):
                following.copy_(staged, non_blocking=True)
            predictions = model(current).argmax(dim=1).cpu()
        buffers.reverse()
        return predictions

    return step


@scene(sweep=NO_FLAG, summarize=NO_FLAG)
def cupy_sweep_in_a_thread_pool():
    """Two workers, each on its own stream, run three fp64 GEMMs of 137 GFLOP and read a scalar.

    The sweep waits for them while its 16 ms of kernels keep the GPU busy. The summary is 1 ms of
    plain CPU code.
    """
    base = cp.asarray(_normal(4096, 4096)).astype(cp.float64) / 64
    operators = [base * damping for damping in (0.9, 1.0)]
    streams = [cp.cuda.Stream() for _ in operators]
    pool = ThreadPoolExecutor(len(operators))

    def growth(operator, stream):
        with cp.cuda.Device(0), stream:
            power = operator
            for _ in range(3):
                power = power @ power
            return float(power.trace())

    def step():
        with ft.timed_region("sweep"):
            traces = list(pool.map(growth, operators, streams))
        with ft.timed_region("summarize"):
            cpu_work(1)
            return max(traces)

    return step

"""Each cause in words, and the usual remedy for it. Findings and verdicts all advise from here."""

import re
from collections import defaultdict
from collections.abc import Iterable

from .collectives import NCCL_ADVICE

CAUSE_WORDS = {
    "cpu": "CPU work",
    "off-cpu": "time off the CPU",
    "gil": "waiting for the GIL",
    "no-core": "waiting for a core",
    "gc": "garbage collection",
    "import": "importing",
    "compile": "compiling",
    "planning": "planning for a new shape",
    "process-start": "starting or ending workers",
    "launching": "launching GPU work",
    "copy": "copying",
    "allocation": "allocating",
    "gpu-wait": "waiting for the GPU",
    "loading": "loading kernels",  # of a region's activity; the profile does not tell it apart
    None: "an unknown cause",
}
# How a library shows in the names of its kernels and of its files. The program's imports would not
# tell: one that imports torch may launch through CuPy or ctypes.
_LIBRARIES = {
    "torch": r"\bat::native::|^triton_(poi|red|per)_|-packages/torch/",
    "cupy": r"^cupy_|-packages/cupyx?/",
    "jax": r"^(loop|input)_\w*fusion|^wrapped_|-packages/jax/",
}
SET_UP_ADVICE = "It is set-up, which a longer run would not do more of."
_KEEP_ON_GPU = "Keep this on the GPU: run the code between the copies there."

# A cause, a pattern to find in the clues, and the remedy. The first that fits is given. The clues
# are lines of text: the files and functions that the line calls, "under FILE" for those that call
# it, and last its kernel, with words in brackets for what else is known and for the library.
_REMEDIES: list[tuple[str | None, str, str]] = [
    ("cpu", r"\[detour]", _KEEP_ON_GPU),
    ("cpu", r"\[stalls]", "Find what those calls do that the others do not."),
    ("cpu", r"(?m)^(?!under).*/multiprocessing/(connection|reduction|queues)",
     "Send less between the processes, or send it in fewer, larger pieces."),
    ("cpu", "/torch/utils/data/",
     "Make it faster, cache its result, or raise the loader's num_workers if there are idle"
     " cores."),
    ("cpu", "/scipy/.*(lobpcg|arpack|isolve)",
     "Run the whole solver on the GPU, as cupyx.scipy.sparse.linalg does."),
    ("cpu", r"\[inner loop]", "Replace this loop with operations on whole arrays, or compile it."),
    ("cpu", "under .*/asyncio/",
     "Make it faster, or move it to a process with loop.run_in_executor: it holds up every task."),
    ("cpu", r"\[worker]", "Make it faster, or use more workers if there are idle cores."),
    ("cpu", r"\[gpu]", "Make it faster, or move it to the GPU."),
    ("cpu", "", "Make it faster, or do it less often."),
    ("off-cpu", "/torch/utils/data/",
     "Read from faster storage, cache what is read, or raise the loader's num_workers."),
    ("off-cpu", "under .*/asyncio/",
     "It blocks every task: await an asynchronous form of it, or call it through"
     " asyncio.to_thread."),
    ("off-cpu", r"/subprocess\.py", "Run the commands side by side, or give each one more to do."),
    ("off-cpu", r"(?m)^(?!under).*/(multiprocessing/|concurrent/|queue\.py)",
     "Ask for the result later, or make what produces it faster."),
    ("off-cpu", r"\[helper]",
     "Use more workers, so that the waits overlap, or make this wait shorter."),
    ("off-cpu", "-packages/jax/", "It waits for JAX's own threads: read results less often."),
    ("off-cpu", r"\[stalls]",
     "Look for file or network access, sleeps, locks, or other load on the machine."),
    ("off-cpu", "",
     "If it sleeps to poll, wait on an event instead. If it reads, writes or waits for a lock,"
     " do that ahead of time or in the background."),
    ("gil", "",
     "Move this line's work to another process, or do it less often. More threads do not make"
     " Python code faster."),
    ("no-core", r"\[worker]",
     "Start no more workers than there are free cores, and give each one thread: OMP_NUM_THREADS=1,"
     " or torch.set_num_threads(1)."),
    ("no-core", "",
     "See whether other programs have the cores, or the CPU affinity is narrow. Else keep to one"
     " pool of threads: set OMP_NUM_THREADS and OPENBLAS_NUM_THREADS, or use threadpoolctl."),
    ("gc", "",
     "Drop any gc.collect() here, and call gc.freeze() once the program is set up. If the line"
     " keeps adding objects, raise gc.set_threshold(), or call gc.disable() around it."),
    ("import", r"\[once]", "Import only what this run needs."),
    ("import", "", "Import or load it once, before the loop."),
    ("compile", r"\[once].*\[jax]",
     "Keep what JAX compiles between runs: set jax_compilation_cache_dir."),
    ("compile", r"\[once]", "Keep the compiler's cache on disk between runs, or run for longer."),
    ("compile", r"\[jax]",
     "Pad the inputs to a few fixed shapes, call jax.jit once outside the loop, and keep"
     " changing values out of its static arguments. jax_explain_cache_misses says which."),
    ("compile", "/torch/_(dynamo|inductor)/",
     "Pad the inputs to a few fixed shapes or pass dynamic=True, and pass changing numbers as"
     " tensors. TORCH_LOGS=recompiles says which."),
    ("compile", "-packages/triton/",
     "Keep changing values out of tl.constexpr arguments, and out of autotune's key."),
    ("compile", r"\[cupy]",
     "Make the kernel once, and pass changing values as its arguments, not in its source."),
    ("compile", "",
     "Keep shapes, types and constants the same, and compile once outside the loop."),
    ("loading", "", "Warm it up first."),
    ("planning", r"\[cupy]",
     "Pad the inputs to a few fixed sizes, or keep more than the default 16 plans with"
     " cupy.fft.config.get_plan_cache().set_size(n)."),
    ("planning", "fft",
     "Pad the inputs to a few fixed sizes. If the sizes come back, raise"
     " torch.backends.cuda.cufft_plan_cache.max_size."),
    ("planning", r"\[torch]",
     "Pad the inputs to a few fixed shapes, or set torch.backends.cudnn.benchmark = False if it"
     " is on."),
    ("planning", "", "Pad the inputs to a few fixed shapes, and keep their plans."),
    ("process-start", "/torch/utils/data/",
     "Pass persistent_workers=True to the DataLoader, and make the loader once."),
    ("process-start", "", "Start the workers once, and keep them."),
    ("launching", r"\[graph]", "Capture more work in each graph, so that there are fewer replays."),
    ("launching", "/transformers/generation/",
     'Pass cache_implementation="static", so that each step is compiled and replayed as a CUDA'
     " graph, or generate for more prompts at once."),
    ("launching", "/torch/optim/",
     "Pass fused=True to the optimizer, or replay the step with torch.cuda.graph."),
    ("launching", r"\[torch]",
     "Batch the work into fewer, larger operations, fuse them with torch.compile, or replay them"
     " with torch.cuda.graph."),
    ("launching", r"\[cupy]",
     "Batch the work into fewer, larger operations, fuse them with cupy.fuse, or capture them as"
     " a graph with Stream.begin_capture."),
    ("launching", r"\[jax]",
     "Put the operations under one jax.jit, and their loop in jax.lax.scan."),
    ("launching", "",
     "Batch the launches, fuse them into one kernel, or replay them as a CUDA graph."),
    ("copy", r"\[repeated]", "Upload them once, and keep the array on the GPU."),
    ("copy", r"\[returned]", "Keep this on the GPU: use the array that is already there."),
    ("copy", r"\[detour]", _KEEP_ON_GPU),
    ("copy", r"\[arguments]",
     "Put the arrays that it is given on the GPU once, or ahead of time, with jax.device_put."),
    ("copy", r"\[small]", "Their number is the cost: work on whole arrays, and copy them once."),
    ("copy", r"\[pageable].*\[torch]",
     "Copy less, or use pinned buffers that are made once: pin_memory=True, in a DataLoader too."),
    ("copy", r"\[pageable].*\[cupy]",
     "Copy less, or use pinned buffers that are made once with cupyx.empty_pinned."),
    ("copy", r"\[pageable]", "Copy less, or use pinned buffers that are made once."),
    ("copy", "",
     "Keep the data on the GPU, make it smaller, or overlap the copies with kernels on a second"
     " stream."),
    ("allocation", "empty_cache", "Drop empty_cache(), so that torch reuses its buffers."),
    ("allocation", r"\[torch]", "Reuse the buffers, pinned ones too, and drop any empty_cache()."),
    ("allocation", r"\[cupy]",
     "Reuse the buffers, leave CuPy's memory pool on, and drop any free_all_blocks()."),
    ("allocation", "", "Allocate the largest buffers once, and reuse them."),
    ("gpu-wait", r"\[stalls]", "Look at the work that was queued before those calls."),
    ("gpu-wait", r"\[small]",
     "Each wait is a round trip: work on whole arrays, and read the results once."),
    ("gpu-wait", "",
     "If what follows does not need the result, do it before the wait. Keep values that are only"
     " logged on the GPU, and read them now and then."),
    ("kernel", r"\[nccl]", NCCL_ADVICE),
    ("kernel", r"\[graph]",
     "Run in mode 'exact' to see which of the graph's kernels take the time."),
    ("kernel", "indexing_backward",
     "The backward of indexing is slow where indices repeat: use index_select."),
    ("kernel", r"(sgemm|gemm_f32f32_f32f32).*\[torch]",
     'If the precision allows, use tensor cores: torch.set_float32_matmul_precision("high"), or'
     " torch.autocast."),
    ("kernel", "f64|dgemm|double", "It computes in float64: use float32 if the precision allows."),
    ("kernel", "gemm|xmma|cutlass|nvjet|cudnn|fmha|flash",
     "The kernel is a tuned one: only less work or a lower precision gains much."),
    ("kernel", "", "Do less work here, or fuse these kernels so that they read and write less."),
    (None, r"\[stalls]", "Put regions around its parts, and run in mode 'auto'."),
    (None, "", "Overlap it with the GPU's work, speed it up, or move it to the GPU."),
]  # fmt: skip


def library_of(weighed_names: Iterable[tuple[str, float]]) -> str | None:
    """The library with most weight among these kernels and files, if it is a known one."""
    weights: dict[str | None, float] = defaultdict(float)
    for name, weight in weighed_names:
        fitting = (library for library, mark in _LIBRARIES.items() if re.search(mark, name))
        weights[next(fitting, None)] += weight
    return max(weights, key=weights.__getitem__, default=None)


def remedy(
    cause: str | None,
    facts: Iterable[str] = (),
    library: str | None = None,
    names: Iterable[str] = (),
) -> str:
    clues = "\n".join(names) + "".join(f" [{each}]" for each in (*facts, library))
    return next(
        advice
        for its_cause, pattern, advice in _REMEDIES
        if its_cause == cause and re.search(pattern, clues)
    )

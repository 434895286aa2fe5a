"""What a stack's frames tell: the line to blame, the library function inside it, and the cause."""

import functools
import re
from typing import NamedTuple

from ..runtime.sources import OWN_WORK, SHELL, UNKNOWN, Source
from .layout import Code, Doing
from .profile import LEFT_OUT, Frame, Profile, ProfileBuilder, callers_of

# A cause, a part of a file's name, and the functions there. With none named, it is all of them.
_TELLING_FRAMES = [
    ("import", "importlib._bootstrap", ""),
    ("compile", "/torch/_dynamo/convert_frame.py", ""),
    ("compile", "/torch/_inductor/compile_fx.py", "compile_fx compile_fx_inner _compile_fx_inner"),
    ("compile", "/torch/_inductor/async_compile.py", "wait"),
    ("compile", "/runtime/triton_heuristics.py", "precompile autotune_to_one_config"),
    ("compile", "/torch/jit/_script.py", "script"),
    ("compile", "/torch/jit/_trace.py", "trace"),
    ("compile", "/torch/utils/cpp_extension.py", "load load_inline"),
    ("compile", "/triton/compiler/compiler.py", "compile _init_handles"),
    ("compile", "/triton/runtime/jit.py", "_do_compile"),
    ("compile", "/triton/runtime/autotuner.py", "_bench"),
    ("compile", "/triton/runtime/build.py", ""),
    ("compile", "/cupy/cuda/compiler.py", ""),
    ("compile", "/numba/core/dispatcher.py", "compile _compile_for_args"),
    ("compile", "/numba/cuda/dispatcher.py", "compile _compile_for_args"),
    ("compile", "/numba/core/compiler_lock.py", ""),
    ("compile", "/jax/_src/compiler.py", ""),
    ("compile", "/jax/_src/interpreters/mlir.py", "lower_jaxpr_to_module"),
    ("compile", "/jax/_src/interpreters/partial_eval.py", "trace_to_jaxpr trace_to_jaxpr_dynamic"),
    ("compile", "/jax/_src/interpreters/pxla.py", "compile lower_sharding_computation"),
    ("process-start", "/multiprocessing/process.py", "start"),
    ("process-start", "/multiprocessing/pool.py", "__init__ terminate"),
    ("process-start", "/subprocess.py", "_execute_child"),
    ("process-start", "/torch/utils/data/dataloader.py", "_shutdown_workers"),
]
# A wait is for workers' first result only here. Elsewhere, they may have been given all the work.
_LOADER = "/torch/utils/data/dataloader.py"
# JAX waits for the GPU outside CUDA.
_WAITS_FOR_GPU = "/jax/_src/"
_WAITS_FOR_WORK = re.compile(
    r"/(threading|queue|socketserver)\.py$|/(multiprocessing|concurrent|asyncio)/"
)
# What these files call, they call in a loop over tasks.
_RUNS_TASKS = re.compile(
    r"/(futures/(thread|process)|multiprocessing/pool|loky/process_executor|socketserver"
    r"|torch/utils/data/_utils/worker)\.py$"
)
# IPython, its kernel, and the threads that their libraries start. Some kernels put `run_closure`
# around every thread of the user's too.
_SHELL = re.compile(r"/(IPython|ipykernel|debugpy)/|/zmq/utils/garbage\.py$")
_OURS = "fhelium_trace"
_STACK_STARTS = {
    "_bootstrap": "/multiprocessing/process.py",
    "run_code": "/IPython/core/interactiveshell.py",
}
_SAYS_NOTHING = re.compile(
    r"[_<](?!module>)|wrap|inner$|decorate_|reraise_|cache_miss$|result_iterator$"
)
_MODULE = re.compile(
    r"(?:.*(?:-packages|/python3\.\d+t?)/|<frozen |.*/)?(.*?)(?:/__init__)?(?:\.py|>)?"
)

_BY_DOING = {
    Doing.RUNNING: "cpu",
    Doing.NO_CORE: "no-core",
    Doing.GIL: "gil",
    Doing.COLLECTING: "gc",
    Doing.FORKING: "process-start",
    Doing.PLANNING: "planning",
    Doing.LAUNCHING: "launching",
    Doing.WAITING: "gpu-wait",
    Doing.COPYING: "copy",
    Doing.ALLOCATING: "allocation",
    Doing.KERNEL: "launching",
    Doing.LOADING: "compile",
}
IN_CUDA_CALL = (Doing.WAITING, Doing.COPYING, Doing.ALLOCATING)
MOST_MERGED_STACKS = 1 << 17


class _FrameFacts(NamedTuple):
    cause: str | None
    name: str  # as `inside` gives it
    is_worth_naming: bool
    is_shells: bool = False


class StackFacts(NamedTuple):
    """Most of these are stacks: the one itself, or one of its callers'. 0 is none."""

    blamed: int = 0  # ends in the innermost line of the user's, or else of an installed program
    is_users: bool = False
    telling: int = 0  # ends in the outermost frame inside that line that tells the cause
    cause: str | None = None
    called: int = 0  # ends in the outermost library function inside that line with a good name
    is_in_loader: bool = False
    is_ours: bool = False  # this package's own work, which no line of the program has asked for
    is_shells: bool = False  # IPython's own work, likewise


@functools.lru_cache(1 << 14)
def _facts_of(file: str, function: str) -> _FrameFacts:
    causes = (
        x
        for x, part, names in _TELLING_FRAMES
        if part in file and function in (names.split() or [function])
    )
    module = _MODULE.fullmatch(file.replace("\n", " "))[1].replace("/", ".")  # type: ignore[index]
    name = module if function == "<module>" else f"{module}.{function}"
    if f"{_OURS}/" in file.rpartition("-packages/")[2]:
        return _FrameFacts(None, _OURS, False)
    is_plumbing = module.startswith(("importlib", "functools", "contextlib"))
    is_worth_naming = not (is_plumbing or _SAYS_NOTHING.match(function))
    is_shells = bool(_SHELL.search(file)) and function != "run_closure"
    return _FrameFacts(next(causes, None), name, is_worth_naming, is_shells)


def starts_stack(frame: Frame) -> bool:
    """The frames outside it say nothing of the work. A forked worker's are its parent's, and a
    cell's are the event loop of the kernel."""
    file = _STACK_STARTS.get(frame.source.function)
    return file is not None and frame.source.file.endswith(file)


def runs_tasks(frame: Frame) -> bool:
    return bool(_RUNS_TASKS.search(frame.source.file))


def _extend(outer: StackFacts, stack: int, frame: Frame) -> StackFacts:
    """A compiler runs the user's code to trace it, so its caller keeps the blame. An import of the
    user's own module only runs that module."""
    if frame.owner == Code.USERS and outer.cause != "compile":
        return StackFacts(stack, True)
    if frame is LEFT_OUT:
        return outer
    own = _facts_of(frame.source.file, frame.source.function)
    if own.is_shells and not outer.is_users:
        outer = outer._replace(is_shells=True)
    is_settled = outer.is_users or outer.is_ours or (outer.cause and outer.blamed)
    if frame.owner == Code.INSTALLED and not is_settled:
        return StackFacts(stack, is_shells=outer.is_shells)
    if own.name == _OURS and not outer.blamed:
        outer = outer._replace(is_ours=True)
    if own.cause and not outer.cause:
        outer = outer._replace(telling=stack, cause=own.cause)
    if own.is_worth_naming and not outer.called:
        outer = outer._replace(called=stack)
    return outer._replace(is_in_loader=True) if frame.source.file.endswith(_LOADER) else outer


class Stacks:
    """The facts of all of a profile's stacks."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.facts = profile, [StackFacts()]
        for stack, (caller, frame) in enumerate(profile.stacks[1:], 1):
            self.facts.append(_extend(self.facts[caller], stack, profile.frames[frame]))

    def frame(self, stack: int) -> Frame:
        """Its innermost."""
        return self.profile.frames[self.profile.stacks[stack][1]]

    def blamed(self, stack: int) -> int:
        """Failing a program's line, it is a library's."""
        return self.facts[stack].blamed or stack

    def source(self, stack: int) -> Source:
        """The line to blame, or what stands for it."""
        if self.facts[stack].is_ours:
            return OWN_WORK
        if self.facts[stack].is_shells:
            return SHELL
        stack = self.blamed(stack)
        source = self.frame(stack).source if stack else UNKNOWN
        # A lambda or a comprehension belongs to the function that has its line.
        while stack and source.function.startswith("<"):
            stack = self.profile.stacks[stack][0]
            if (outer := self.frame(stack).source)[:2] != source[:2]:
                break
            source = outer
        return source

    def inside(self, stack: int) -> str | None:
        called = self.facts[stack].called or stack
        if called == self.blamed(stack) or not self.frame(called).source.line:
            return None
        source = self.frame(called).source
        return _facts_of(source.file, source.function).name

    def cause(self, stack: int, doing: int) -> str:
        facts = self.facts[stack]
        if facts.cause and doing not in (*IN_CUDA_CALL, Doing.KERNEL):
            return facts.cause
        if doing == Doing.FIRST_WAIT and facts.is_in_loader:
            return "process-start"
        return _BY_DOING.get(doing, "off-cpu")

    def may_wait_for_gpu(self, stack: int) -> bool:
        return _WAITS_FOR_GPU in self.frame(stack).source.file

    def waits_for_work(self, stack: int, doing: int) -> bool:
        """On a queue, an event, a thread or a pool; or in a library's thread of its own."""
        frame = self.frame(stack)
        if frame.source.function == "wait" and frame.source.file.endswith("/threading.py"):
            return True  # also the moments in which it wakes to look
        if frame.source.file.endswith("/selectors.py"):  # its caller knows what the wait is for
            frame = self.frame(self.profile.stacks[stack][0])
        cause = self.cause(stack, doing)
        if frame.owner != Code.PLUMBING or cause not in ("off-cpu", "gil", "no-core"):
            return False
        is_librarys = cause != "no-core" and not self.facts[stack].is_users
        return is_librarys or bool(_WAITS_FOR_WORK.search(frame.source.file))

    def waits_for_others(self, stack: int, doing: int) -> bool:
        is_for_command = (self.inside(stack) or "").startswith("subprocess.")
        return is_for_command or self.waits_for_work(stack, doing)


def within_limit(profile: Profile) -> Profile:
    """However many processes are merged. The lightest stacks keep only the frames that tell."""
    if len(profile.stacks) <= MOST_MERGED_STACKS:
        return profile
    stacks, builder = Stacks(profile), ProfileBuilder()
    for row, sums in sorted(profile.rows.items(), key=lambda each: -each[1].ns):
        kept, facts = callers_of(profile, row.stack), stacks.facts[row.stack]
        if len(builder) >= MOST_MERGED_STACKS // 2:
            has_room = len(builder) < MOST_MERGED_STACKS - 4
            kept = sorted({0, facts.blamed, facts.telling, row.stack}) if has_room else [0]
        stack = 0
        for each in kept:
            stack = builder.stack(stack, builder.frame(stacks.frame(each)))
        builder.add(row._replace(stack=stack), sums)
    return builder.result()

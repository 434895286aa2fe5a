"""The profile's causes in real libraries, and on the stand-in GPU with the real clock."""

import subprocess
import textwrap

import pytest
from commands import write
from profiles import COMPUTING, ON_STAND_IN, WORK, Profiled, profiled
from standin import DEAFENING

approx = pytest.approx
pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_jax_and_numba_compile_on_the_line_that_calls():
    run = profiled("""
        import jax, numba, numpy as np
        @jax.jit
        def energy(points):
            return jax.numpy.exp(-points).sum()
        for count in range(1, 20):
            energy(np.zeros(count))  # <- jax
            numba.njit(lambda x: x + count)(1)  # <- numba
    """)
    for mark in ("jax", "numba"):
        assert run.cause(mark) == "compile" and run.rows(mark)[0].host_ms > 0.6 * run.ms(mark)
        assert run.rows(mark)[0].setup_ms < run.rows(mark)[0].host_ms / 2


def test_torch_compiles_once_and_that_is_set_up():
    run = profiled("""
        import torch
        step = torch.compile(lambda x: x.sin() + 1, backend="aot_eager")
        for _ in range(50):
            step(torch.ones(4))  # <- step
            time.sleep(0.02)  # <- rest
        work(0)
    """)
    compiling = next(each for each in run.rows("step") if each.cause == "compile")
    assert compiling.setup_ms == compiling.host_ms > run.ms("step") / 2
    assert run.most_steady() == ("rest", "off-cpu")


LOADER = """
    import sys, time, torch
    class Data(torch.utils.data.Dataset):
        def __len__(self): return int(sys.argv[1])
        def __getitem__(self, index):
            time.sleep(0.02)  # <- item
            return index
    loader = torch.utils.data.DataLoader(Data(), num_workers=2, multiprocessing_context="fork")
    for epoch in range(int(sys.argv[2])):
        for batch in loader:  # <- loader
            pass
"""


def test_a_loader_that_starts_its_workers_for_each_epoch():
    assert profiled(LOADER, arguments=["2", "20"]).most_steady() == ("loader", "process-start")


def test_a_loader_whose_workers_are_slow():
    run = profiled(LOADER, arguments=["150", "1"])
    assert run.most_steady() == ("loader", "off-cpu") and run.most_steady("worker") == (
        "item",
        "off-cpu",
    )
    assert run.ms("item", "worker") == approx(3000, rel=0.15)


@pytest.fixture
def on_gpu(python):
    def run(source):
        whole = textwrap.dedent(ON_STAND_IN) + WORK + textwrap.dedent(source)
        return Profiled(python(whole, standin=True, **{DEAFENING: ""}))

    return run


@pytest.mark.parametrize("recorder", ["native"])
def test_waits_copies_allocations_and_idle_time(on_gpu):
    run = on_gpu("""
        import numpy as np
        data = np.zeros(2_500_000)
        for _ in range(20):
            gpu.launch(40)  # <- launch
            time.sleep(0.02)  # <- hidden
            gpu.synchronize()  # <- wait
            time.sleep(0.02)  # <- exposed
            gpu.upload(data)  # <- copy
            with gpu.calling("cuMemAlloc"): time.sleep(0.02)  # <- allocation
    """)
    causes = [run.cause(mark) for mark in ("hidden", "wait", "exposed", "copy", "allocation")]
    assert causes == ["off-cpu", "gpu-wait", "off-cpu", "copy", "allocation"]
    assert run.ms("hidden", field="idle_ms") < 0.2 * run.ms("hidden")
    assert run.ms("exposed", field="idle_ms") == approx(run.ms("exposed"), rel=0.1)
    assert run.ms("launch", field="kernel_ms") == approx(800, rel=0.1)
    (heard,) = (x for x in run.snapshot.lines if x.line == run.lines["wait"])
    assert (run.rows("wait")[0].host_ms, run.rows("wait")[0].count) == (approx(heard.host_ms), 20)
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)


@pytest.mark.parametrize("recorder", ["native"])
def test_many_small_launches(on_gpu):
    run = on_gpu("""
        for _ in range(5):
            for _ in range(5000): gpu.launch(0.001)  # <- many
            sum(range(5_000_000))  # <- computing
    """)
    assert run.cause("many") in ("launching", "no-core") and run.cause("computing") in COMPUTING
    launching = next(each for each in run.rows("many") if each.cause == "launching")
    ms = {each.cause: each.host_ms for each in run.rows("many")}
    assert ms["launching"] > ms.get("cpu", 0) / 3 and ms.get("gpu-wait", 0) < 0.15 * run.ms("many")
    assert launching.count == approx(25_000, abs=10)


@pytest.mark.parametrize("recorder", ["native"])
def test_planning_in_cufft_and_cudnn(on_gpu):
    write(
        "#include <unistd.h>\nint cufftMakePlan1d(void) { return usleep(30000); }\n"
        "int cudnnBackendGetAttribute(void) { return 0; }",
        "planners.c",
    )
    write(
        "#include <unistd.h>\nint cufftMakePlan1d(void), cudnnBackendGetAttribute(void);\n"
        "int fft(void) { return 1 + cufftMakePlan1d(); }\n"
        "int conv(int is_new) { return (is_new && cudnnBackendGetAttribute()) + usleep(30000); }",
        "caller.c",
    )
    for words in ("planners.c -o planners.so", "caller.c ./planners.so -o libtorch_cuda.so"):
        subprocess.run(["cc", "-shared", "-fPIC", *words.split()], check=True)
    run = on_gpu("""
        import sys
        library = ctypes.CDLL("./libtorch_cuda.so")
        open("torch.py", "w").close()
        import torch
        del sys.modules["torch"]
        for _ in range(10):
            assert library.fft() == 1  # <- fft
            gpu.launch(0.01)
            library.conv(1)  # <- new
            gpu.launch(0.01)
            library.conv(0)  # <- known
    """)
    assert [run.cause(x) for x in ("fft", "new", "known")] == ["planning", "planning", "off-cpu"]


AUTOGRAD = r"""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <pthread.h>
    #include <stdint.h>
    #include <unistd.h>
    static void *launch(void *driver) {
        int (*enter)(const char *, uint64_t *, const char *) = dlsym(driver, "standin_enter");
        void (*queue)(void *, int64_t) = dlsym(driver, "standin_launch_at_exit");
        void (*leave)(int) = dlsym(driver, "standin_leave");
        ((void (*)(int))dlsym(driver, "standin_use"))(0);
        for (int count = 0; count < 100; count++) {
            enter("cuLaunchKernel", (uint64_t[16]){99, 1, 1, 1, 1, 1, 1}, "gradient");
            queue(0, 300000);
            leave(0);
        }
        enter("cuStreamSynchronize", (uint64_t[16]){0}, 0);
        usleep(30000);
        leave(0);
        return 0;
    }
    void backward(void *driver) {
        pthread_t thread;
        pthread_create(&thread, 0, launch, driver);
        pthread_join(thread, 0);
    }
"""


@pytest.mark.parametrize("recorder", ["native"])
def test_backward_gets_the_kernels_and_waits_of_the_thread_that_works_for_it(on_gpu):
    write(AUTOGRAD, "autograd.c")
    subprocess.run(["cc", "-shared", "-fPIC", "autograd.c", "-o", "autograd.so"], check=True)
    run = on_gpu("""
        backward = backend.core.modes.in_backward(ctypes.CDLL("./autograd.so").backward)
        for _ in range(20):
            backward(ctypes.c_void_p(gpu.driver._handle))  # <- backward
    """)
    kernels = next(each for each in run.rows("backward") if each.kernel_ms)
    assert (kernels.count, kernels.inside) == (2000, "gradient")
    assert kernels.kernel_ms == approx(600, rel=0.2)
    assert run.cause("backward") == "gpu-wait"
    assert sum(x.host_ms for x in run.rows("backward") if x.cause == "off-cpu") < 0.1 * run.ms(
        "backward"
    )

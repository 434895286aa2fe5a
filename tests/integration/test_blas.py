"""`run --blas` and `instrument_blas`, on real libraries and on ones that a test builds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import command, write
from compiling import REGIONS, SHARED, SYSTEM, build, execute, keyed_calls

import fhelium_trace as ft
from fhelium_trace.analysis.blas import shape_calls
from fhelium_trace.runtime.thresholds import EXACT_SHAPES, ROUNDED_SHAPES

pytestmark = pytest.mark.usefixtures("in_tmp_path")
GEMM = """
    void dgemm_();
    double a[400 * 400], b[400 * 400], c[400 * 400], one = 1, zero = 0;
    void gemm(int m, int n, int k) {
        dgemm_("N", "N", &m, &n, &k, &one, a, &m, b, &k, &zero, c, &m, 1, 1);
    }
"""


@pytest.fixture
def recorder():
    return "native"


@pytest.fixture
def blas(needs):
    """The flags that link with the reference BLAS."""
    folder = SYSTEM / "blas"
    needs((folder / "libblas.so").exists(), "libblas-dev")
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lblas"]


def traced(*program):
    """Its calls, once it has printed the same as without us."""
    assert execute(*program).stdout == command("run", "--blas", "--", *program).stdout
    return keyed_calls(ft.load())


def shapes():
    return {(each.routine, each.key): each for each in shape_calls(ft.load()._run)}


def test_numpy_and_scipy_appear_with_their_shapes_and_the_same_bits():
    write("""
        import hashlib, numpy as np, scipy.linalg
        rng = np.random.default_rng(0)
        a, b, square = rng.random((30, 20)), rng.random((20, 7)), rng.random((50, 50))
        def work():
            positive = square.T @ square
            return [
                a @ b, a @ b[:, 0], a.T @ a[:, 0].copy(), (a + 1j) @ (b + 1j),
                a.astype("f") @ b.astype("f"), *scipy.linalg.lu_factor(square),
                np.linalg.solve(square, square[:, :3]), np.linalg.cholesky(positive),
                *np.linalg.eigh(positive),
            ]
        print(hashlib.sha256(b"".join(each.tobytes() for each in work())).hexdigest())
    """)
    found = traced(sys.executable, "program.py")
    assert {(name.removeprefix("work/"), key) for name, key in found if "work/" in name} == {
        ("dsyrk", "50x50x50"),
        ("dgemm", "30x7x20"),
        ("dgemv", "30x20"),
        ("dgemv", "20x30"),
        ("zgemm", "30x7x20"),
        ("sgemm", "30x7x20"),
        ("dgetrf", "50x50"),
        ("dgesv", "50x3"),
        ("dpotrf", "50x50"),
        ("dsyevd", "50x50 with vectors"),
        ("dsyevd", "workspace query"),
    }
    gemm = ft.load().region("work", "dgemm", key="30x7x20")
    assert (
        gemm.defined_at.endswith("program.py:8") and gemm.tflops.delivered and gemm.gbps.delivered
    )
    work = {name: (each.flops, each.bytes) for name, each in shapes().items()}
    assert work["dgemm", "30x7x20"] == (2 * 30 * 7 * 20, 8 * (600 + 140 + 210))
    assert work["zgemm", "30x7x20"] == (8 * 30 * 7 * 20, 16 * (600 + 140 + 210))
    assert work["dgetrf", "50x50"] == (pytest.approx(2 / 3 * 50**3), 2 * 8 * 2500)


@pytest.mark.parametrize(
    "flags",
    [[], ["-Wl,-z,now,-z,relro"], ["-fno-plt"], ["-no-pie", "-fno-pie"], ["-O2"]],
    ids=" ".join,
)
def test_a_program_that_imports_only_cblas(blas, flags):
    source = r"""
        #include <cblas.h>
        #include <stdio.h>
        double a[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, b[20] = {.1, .2, .3, .4, .5, .6}, c[15];
        float x[12] = {1.5, 2}, y[9] = {3};
        int main(void) {
            typeof(cblas_dgemm) *volatile pointer = cblas_dgemm;
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, 3, 5, 4, .7, a, 4, b, 4, 0, c, 5);
            pointer(CblasColMajor, CblasNoTrans, CblasNoTrans, 3, 5, 4, .3, a, 3, b, 4, 1.1, c, 3);
            cblas_ssyrk(CblasRowMajor, CblasUpper, CblasNoTrans, 3, 4, .3f, x, 4, .9f, y, 3);
            cblas_dtrsm(CblasRowMajor, CblasRight, CblasUpper, CblasNoTrans, CblasUnit, 5, 3, 2,
                        a, 3, c, 3);
            printf("%a %a %a %d\n", c[0], c[4], y[0], pointer == cblas_dgemm);
        }
    """
    assert traced(build(source, *flags, *blas)) == {
        ("dgemm", "3x5x4"): 2,
        ("ssyrk", "3x3x4"): 1,
        ("dtrsm", "5x3x3"): 1,
    }
    assert shapes()["dgemm", "3x5x4"].adding_calls == shapes()["ssyrk", "3x3x4"].adding_calls == 1


@pytest.mark.parametrize(
    ("library", "package", "integer"),
    [
        ("blas/libblas.so.3", "libblas-dev", "c_int32"),
        ("blas64/libblas64.so.3", "libblas64-3", "c_int64"),
        ("openblas-pthread/libopenblas.so.0", "libopenblas0-pthread", "c_int32"),
    ],
)
def test_each_library_keeps_its_own_function_beside_numpys(
    python, needs, library, package, integer
):
    needs((SYSTEM / library).exists(), package)
    result = python(f"""
        import ctypes, numpy as np
        ft.instrument_blas()
        other = ctypes.CDLL({str(SYSTEM / "blas/libblas.so.3")!r}).dgemm_
        gemm = ctypes.CDLL({str(SYSTEM / library)!r}).dgemm_
        m, n, k = (ctypes.byref(ctypes.{integer}(each)) for each in (2, 3, 4))
        one, a, c = np.ones(1), np.ones((4, 4)), np.zeros(6)
        gemm(b"N", b"N", m, n, k, one.ctypes, a.ctypes, m, a.ctypes, k, one.ctypes, c.ctypes, m)
        print(c.sum(), (a @ a.copy()).sum())
    """)
    assert result.stdout == "24.0 64.0\n"
    assert keyed_calls(ft.load()) == {("dgemm", "2x3x4"): 1, ("dgemm", "4x4x4"): 1}


def test_the_names_of_mkl_openblas_and_lapacke():
    narrow, wide = ["dgetrf", "DGETRF"], ["dgetrf_64", "dgetrf_64_", "dgetrf64_"]
    by_value = ["LAPACKE_dgetrf", "LAPACKE_dgetrf_64"]
    names = narrow + wide + by_value
    build("".join(f"int {name}() {{ return 7; }}" for name in names), *SHARED, output="libm1.so")
    source = f"""
        int {", ".join(f"{name}()" for name in names)};
        int main(void) {{
            int n = 2, sum = 0;
            long wide = 2, huge = 1L << 33, none = 0;
            double a[4];
            {"".join(f"sum += {name}(&n, &n, a, &n);" for name in narrow)}
            {"".join(f"sum += {name}(&wide, &wide, a, &wide);" for name in wide)}
            {"".join(f"sum += {name}(101, wide, wide, a, wide);" for name in by_value)}
            return sum + dgetrf_64(&none, &huge, a, &wide) != 56;
        }}
    """
    program = build(source, os.path.abspath("libm1.so"))
    assert traced(program) == {("dgetrf", "2x2"): 7, ("dgetrf", "0x8589934592"): 1}


@pytest.mark.parametrize("how", ["RTLD_LAZY", "RTLD_NOW", "RTLD_LAZY | RTLD_DEEPBIND"])
@pytest.mark.parametrize(
    "name", ["libplugin.so", "./plugins/libplugin.so", "$ORIGIN/plugins/libplugin.so"]
)
def test_a_plugin_is_found_as_ever_and_hooked_each_time_it_is_loaded(blas, name, how):
    os.mkdir("plugins")
    build(GEMM, *SHARED, *blas, output="plugins/libplugin.so")
    source = f"""
        #include <dlfcn.h>
        int main(void) {{
            for (int round = 0; round < 3; round++) {{
                void *plugin = dlopen("{name}", {how});
                if (dlerror() || dlsym(plugin, "sgemm_64_") || !dlerror())
                    return 1;
                for (int call = 0; call < 5; call++)
                    ((void (*)(int, int, int))dlsym(plugin, "gemm"))(2, 3, 4);
                dlclose(plugin);
            }}
            return dlopen("./absent.so", RTLD_NOW) || !dlerror();
        }}
    """
    assert traced(build(source, "-Wl,-rpath,$ORIGIN/plugins")) == {("dgemm", "2x3x4"): 15}


def test_threads_that_start_at_once_are_all_counted(blas):
    source = """
        void dgemm_();
        int main(void) {
            #pragma omp parallel num_threads(8)
            for (int call = 0; call < 20000; call++) {
                double a[16] = {1}, c[16], one = 1, zero = 0;
                int n = 1 + call % 4;
                dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n, 1, 1);
            }
        }
    """
    expected = {("dgemm", f"{n}x{n}x{n}"): 40_000 for n in range(1, 5)}
    assert traced(build(source, "-fopenmp", *blas)) == expected


def test_a_programs_own_function_of_the_same_name_is_left_alone():
    own = (
        "double dgemm(int n, double x, int m) { return n * x + m; } int other(int n) { return n; }"
    )
    build(own + "int dgetrf_(int n) { return -n; }", *SHARED, output="libown.so")
    source = r"""
        #include <stdio.h>
        double dgemm(int, double, int);
        int main(void) { printf("%g\n", dgemm(3, .5, 4)); }
    """
    result = command("run", "--blas", "--", build(source, os.path.abspath("libown.so")))
    assert result.stdout == "5.5\n" and "No BLAS, LAPACK or cuBLAS call was seen" in result.stderr


def test_a_static_blas_is_named_as_the_likely_cause(blas):
    program = build(GEMM + "int main() { gemm(2, 2, 2); }", SYSTEM / "blas/libblas.a", "-lgfortran")
    assert "linked statically cannot be seen" in command("run", "--blas", "--", program).stderr


def test_calls_go_on_being_counted_after_an_error_handler_throws(blas):
    source = r"""
        #include <cstdio>
        extern "C" void dgemm_(...);
        extern "C" void xerbla_() { throw 1; }
        double a[4], c[4], one = 1;
        void gemm(int n) { dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, c, &n, 1, 1); }
        int main() {
            for (int round = 0; round < 3; round++) {
                try { gemm(-1); } catch (int) { std::puts("caught"); }
                gemm(2);
            }
        }
    """
    found = traced(build(source, *blas, file="program.cpp"))
    assert found == {("dgemm", "2x2x2"): 3, ("dgemm", "invalid arguments"): 0}


def test_many_shapes_are_grouped_and_their_flops_stay_exact(blas):
    main = (
        "int main() { for (int i = 1; i < 3000; i++) gemm(1 + i % 397, 1 + i % 31, 1 + i % 13); }"
    )
    keys = [key for _, key in traced(build(GEMM + main, *blas))]
    assert len(keys) == EXACT_SHAPES + ROUNDED_SHAPES + 1
    assert {"2x2x2", "~64x16x8", "other shapes"} < set(keys)
    flops = sum(2 * (1 + i % 397) * (1 + i % 31) * (1 + i % 13) for i in range(1, 3000))
    assert sum(each.flops for each in shapes().values()) == flops
    assert sum(each.calls for each in shapes().values()) == 2999


def test_a_matrix_counts_as_used_again_only_while_it_is_unchanged(python):
    python("""
        import numpy as np
        ft.instrument_blas()
        rng = np.random.default_rng(0)
        fixed, changing = rng.random((40, 30)), rng.random((30, 20))
        small, square = rng.random((20, 2)), rng.random((9, 9))
        for _ in range(10):
            fixed @ rng.random((30, 2))
            fixed.T @ rng.random(40)
            changing *= 1.01
            changing @ small
            square *= 1.01
            square @ square
    """)
    found = {key: each.reused_calls for (_, key), each in shapes().items()}
    assert found == {"40x2x30": 9, "30x40": 10, "30x2x20": 0, "9x9x9": 0}


def test_no_matrix_is_read_that_the_routine_would_not_read(needs):
    library = SYSTEM / "openblas-pthread" / "libopenblas.so.0"
    needs(library.exists(), "libopenblas0-pthread")
    source = """
        void dgemm_(), zgemm_(), dsyevd_();
        double c[9000], one[2] = {1}, zero = 0, *nowhere = (double *)8, tall[2 * 90000 * 2], b[4];
        int main(void) {
            int n = 30, none = 0, query = -1, ample = 9000, info, m = 90000, k = 2, i = 1;
            dgemm_("N", "N", &n, &n, &none, one, nowhere, &n, nowhere, &n, one, c, &n, 1, 1);
            dgemm_("X", "N", &n, &n, &n, one, nowhere, &n, nowhere, &n, one, c, &n, 1, 1);
            dsyevd_("V", "U", &n, nowhere, &n, c, c, &ample, c, &query, &info, 1, 1);
            static double result[2 * 90000];
            zgemm_("R", "N", &m, &i, &k, one, tall, &m, b, &k, one, result, &m, 1, 1);
        }
    """
    assert traced(build(source, library)) == {
        ("dgemm", "30x30x0"): 1,
        ("dgemm", "invalid arguments"): 1,
        ("dsyevd", "workspace query"): 1,
        ("zgemm", "90000x1x2"): 1,
    }


def test_a_product_with_zero_reads_no_matrix(blas):
    main = """int main(void) {
        int n = 30;
        dgemm_("N", "N", &n, &n, &n, &zero, (void *)8, &n, (void *)8, &n, &one, c, &n, 1, 1);
    }"""
    assert traced(build(GEMM + main, *blas)) == {("dgemm", "30x30x30"): 1}


def test_lapacks_drivers_count_once_and_its_other_routines_calls_are_set_apart(blas, monkeypatch):
    write("""
        import numpy as np, scipy.linalg as sl
        for kind in "dD":
            a = (np.random.default_rng(0).random((9, 9)) + 9 * np.eye(9)).astype(kind)
            s, b = a @ a.T.conj(), a[:, :4]
            sl.qr(b, pivoting=True), sl.schur(a), sl.eig(a, s), sl.eig(a), sl.svd(b), sl.eigh(s)
            sl.eigh(s, s), sl.eigh(s, s, driver="gv"), sl.svd(b, lapack_driver="gesvd")
            [sl.lstsq(b, a[:, :2], lapack_driver=each) for each in ("gelsd", "gelss", "gelsy")]
    """)
    found = {(name[1:], key) for name, key in traced(sys.executable, "program.py")}
    vectors = [f"{x}{y}" for x in ("sy", "he") for y in ("evr", "gv", "gvd")] + [
        "gees",
        "ggev",
        "geev",
    ]
    assert found >= {
        *((name, "9x9 with vectors") for name in vectors),
        *((name, "9x4 with vectors") for name in ("gesdd", "gesvd")),
        *((name, "9x4x2") for name in ("gelsd", "gelss", "gelsy")),
        *(
            (name, "workspace query")
            for name in ("geqp3", "gees", "ggev", "geev", "gesdd", "heevr")
        ),
        ("geqp3", "9x4"),
    }
    assert "invalid arguments" not in {key for _, key in found}
    source = """
        void dgehrd_();
        double a[200 * 200], tau[200], work[20000];
        int main() {
            int n = 200, one = 1, size = 20000, info;
            dgehrd_(&n, &one, &n, a, &n, tau, work, &size, &info);
        }
    """
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{SYSTEM}/blas:{SYSTEM}/lapack")
    program = build(source, SYSTEM / "lapack/liblapack.so.3")
    assert {key for _, key in traced(program)} == {"inside LAPACK"}


THREADS = """
    void dgemm_(), fhelium_begin(), fhelium_end();
    void work(void) {
        #pragma omp parallel num_threads(4)
        for (int call = 0; call < 500; call++) {
            double a[4] = {1}, c[4], one = 1;
            int n = 2;
            dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, c, &n, 1, 1);
        }
    }
"""


@pytest.mark.parametrize("name", ["./libplugin.so", "libplugin.so"])
def test_a_lazy_plugins_threads_are_all_counted(blas, name):
    build(THREADS, *SHARED, "-fopenmp", *blas, output="libplugin.so")
    host = (
        f'#include <dlfcn.h>\nint main() {{ ((void (*)())dlsym(dlopen("{name}", 1), "work"))(); }}'
    )
    assert traced(build(host, "-Wl,-rpath,$ORIGIN")) == {("dgemm", "2x2x2"): 2000}


def test_a_constructor_may_wait_for_threads_that_record(blas, python):
    constructor = """
        void in_host(void) __attribute__((weak));
        __attribute__((constructor)) static void start(void) {
            #pragma omp parallel num_threads(4)
            { fhelium_begin("start"); if (in_host) in_host(); fhelium_end("start"); }
        }
    """
    build(THREADS + constructor, *SHARED, "-fopenmp", *blas, *REGIONS, output="libplugin.so")
    main = """#include <dlfcn.h>
        void in_host() { gemm(2, 0, 2); }
        int main() { dlopen("./libplugin.so", RTLD_LAZY); }
    """
    found = traced(build(GEMM + main, "-rdynamic", *blas))
    assert found == {("start", None): 4, ("start/dgemm", "2x0x2"): 4}
    python("import ctypes; ctypes.CDLL('./libplugin.so')")
    assert keyed_calls(ft.load()) == {("start", None): 4}


def test_a_plugin_that_takes_anothers_place_gets_its_own_hooks():
    for name, call in (("a", 'dlsym(0, "puts")'), ("b", 'dlopen("libm.so.6", 1)')):
        build(f"#include <dlfcn.h>\nvoid *f() {{ return {call}; }}", *SHARED, output=f"{name}.so")
    host = """
        #include <dlfcn.h>
        int use(char *name) {
            void *plugin = dlopen(name, RTLD_LAZY);
            return !((void *(*)())dlsym(plugin, "f"))() + dlclose(plugin);
        }
        int main() { return use("./a.so") + use("./b.so"); }
    """
    assert "nothing was recorded" in command("run", "--blas", "--", build(host)).stderr


def test_a_routine_from_the_global_scope_is_hooked_and_a_missed_plugin_is_named(blas):
    register = "void (*registered)(); __attribute__((constructor)) void go() { registered = gemm; }"
    build(GEMM + "extern " + register, *SHARED, *blas, output="libplugin.so")
    host = """
        #include <dlfcn.h>
        void (*registered)(int, int, int);
        int main() {
            double a[1] = {1};
            int n = 1;
            ((void (*)())dlsym(0, "dgemm_"))("N", "N", &n, &n, &n, a, a, &n, a, &n, a, a, &n, 1, 1);
            dlopen("libplugin.so", RTLD_NOW);
            registered(2, 2, 2);
        }
    """
    program = build(host, "-rdynamic", "-Wl,--no-as-needed,-rpath,$ORIGIN", *blas)
    assert "are not timed" in command("run", "--blas", "--", program).stderr
    assert keyed_calls(ft.load()) == {("dgemm", "1x1x1"): 1}


def test_instrument_blas_can_be_undone_and_takes_options(python):
    python("""
        import numpy as np, pytest
        a, b = np.ones((3, 3)), np.ones((3, 3))
        with ft.instrument_blas(warmup=2), ft.timed_region("outer"):
            with ft.instrument_blas(root=True):
                a @ b
            for _ in range(5):
                a @ b
        a @ b
        with pytest.raises(TypeError, match="takes no key"):
            ft.instrument_blas(key=1)
        with pytest.raises(TypeError, match="Did you mean 'warmup'"):
            ft.instrument_blas(warmpu=1)
        a @ b
    """)
    key = "3x3x3"
    assert keyed_calls(ft.load()) == {
        ("outer", None): 1,
        ("outer/dgemm", key): 5,
        ("dgemm", key): 1,
    }
    assert ft.load().region("outer", "dgemm", key=key).warmup_calls == 2


@pytest.mark.parametrize("recorder", ["python"])
def test_the_fallback_says_that_it_cannot(python):
    assert "needs the native recorder" in python("ft.instrument_blas().undo()").stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_that_only_call_blas_are_counted(method):
    write(f"""
        import multiprocessing, numpy as np
        if __name__ == "__main__":
            pairs = [(np.ones((4, 3)), np.ones((3, 2)))] * 10
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                pool.starmap(np.matmul, pairs)
    """)
    report = command("run", "--blas", "program.py").stderr
    assert keyed_calls(ft.load()) == {("dgemm", "4x2x3"): 10} and "still" not in report


def test_deep_includes_it():
    write("import numpy as np\ndef f(a): return a @ (a + 1)\nf(np.ones((2, 2)))")
    command("run", "--deep", "program.py")
    assert keyed_calls(ft.load()) == {("f", None): 1, ("f/dgemm", "2x2x2"): 1}


def test_a_package_in_a_folder_with_a_space_is_preloaded_too(blas, monkeypatch):
    shutil.copytree(Path(ft.__file__).parent, "my packages/fhelium_trace")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("my packages"))
    program = build(GEMM + "int main() { gemm(2, 2, 2); }", *blas)
    assert traced("sh", "-c", program) == {("dgemm", "2x2x2"): 1}


CUBLAS = """
    #include <stdint.h>
    #include <string.h>
    void standin_launch(void *stream, int64_t ns);
    int cublasGetStream_v2(void **handle, void **stream) { *stream = *handle; return 0; }
    int cublasDgemm_v2(void **handle) { standin_launch(*handle, 2000000); return 0; }
    int cublasGemmStridedBatchedEx(void **handle) { return cublasDgemm_v2(handle); }
    int cublasLtMatmul() { return 0; }
    int cublasLtMatrixLayoutGetAttribute(int64_t *layout, int which, void *value, size_t size) {
        memcpy(value, layout + which, size);
        return 0;
    }
"""


def test_cublas_is_timed_on_its_handles_stream(python, standin_library):
    build(CUBLAS, *SHARED, standin_library, output="libcublas.so")
    source = """
        from ctypes import CDLL, byref, c_int64, c_void_p
        ft.instrument_blas()
        ft.recording.backend.core.load_driver(_driver.LIBRARY)
        cublas, handle = CDLL("./libcublas.so"), byref(c_void_p(gpu.stream()))
        a, b, d = ((c_int64 * 6)(2, 0, *sizes, 0, 3) for sizes in ((8, 4), (8, 6), (4, 6)))
        for _ in range(3):
            cublas.cublasDgemm_v2(handle, 0, 0, 1000, 1000, 1000)
            cublas.cublasGemmStridedBatchedEx(handle, 0, 0, 4, 6, 8, *[0] * 14, 5, 0, 0)
            cublas.cublasLtMatmul(*[None] * 4, a, None, b, None, None, d, None, d, *[None] * 4)
    """
    python(source, standin=True)
    snapshot = ft.load()
    assert keyed_calls(snapshot) == {
        ("cublasDgemm", "1000x1000x1000"): 3,
        ("cublasGemmStridedBatchedEx", "4x6x8*5"): 3,
        ("cublasLtMatmul", "4x6x8*3"): 3,
    }
    gemm = snapshot.named("cublasDgemm")
    assert gemm.verdict == "async" and snapshot.findings == ()
    assert gemm.tflops.device == pytest.approx(1, rel=0.3)
    assert "only cuBLAS calls" in command("advise", status=2).stderr


def test_regions_and_hooks_share_one_tree_in_the_example(needs, blas):
    needs(shutil.which("gfortran") and (SYSTEM / "liblapack.so").exists(), "liblapack-dev")
    shutil.copytree(Path(__file__).parents[2] / "examples" / "fortran_solver", "solver")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(["make", "-B"], cwd="solver", env={**os.environ, "PATH": path}, check=True)
    outputs = []
    for program, parent in (
        (["--", "solver/solve"], "solve"),
        (["solver/solve.py"], "solve/multiply"),
    ):
        outputs.append(command("run", "--blas", *program, "300").stdout)
        found = keyed_calls(ft.load())
        assert (
            found[f"{parent}/dgemm", "300x32x300"] == found["solve/orthonormalise/dpotrf", "32x32"]
        )
        assert "subspace.f90:" in ft.load().region("solve", "rayleigh_ritz").defined_at
    assert outputs[0] == outputs[1] != ""

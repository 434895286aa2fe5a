"""How GPU timings lie, and what to trust instead. Every figure is measured as it runs."""

import argparse
import pprint
import statistics
import time
import warnings

import torch

import fhelium_trace as ft

N = 4096
SIZES = [256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]


def matrix(n=N):
    return torch.randn(n, n, device="cuda", dtype=torch.float16)


def heading(text):
    print(f"\n== {text}")


def show_warnings(result):
    for entry in result["warnings"]:
        print(f"   ! {entry['id']}: {entry['message']}")


def show(result):
    brief = {name: value for name, value in result.items() if name not in ("samples", "provenance")}
    brief["warnings"] = [entry["id"] for entry in result["warnings"]]
    rounded = {k: round(v, 4) if isinstance(v, float) else v for k, v in brief.items()}
    rounded["median_interval_ms"] = [round(ms, 4) for ms in result["median_interval_ms"]]
    pprint.pp(rounded, width=96, compact=True)
    show_warnings(result)


def two_questions(x, w):
    heading(f"fp16 x @ w at {N}², on inputs that exist")
    product = ft.bench_cuda(lambda: x @ w, flops=2 * N**3)
    show(product)
    heading("The same, making both inputs inside the function")
    step = ft.bench_cuda(lambda: matrix() @ matrix(), flops=2 * N**3)
    show(step)
    print(
        f"That is {step['median_ms'] / product['median_ms']:.2f} times as long, and its TFLOP/s is"
        " not the GEMM's: it also times two allocations\nand two random fills. It is the right"
        " question when the program really makes new inputs for each product."
    )
    heading("Five medians of the first")
    for method in ("events", "kernel"):
        medians = [ft.bench_cuda(lambda: x @ w, method=method)["median_ms"] for _ in range(5)]
        spread = (max(medians) - min(medians)) / statistics.median(medians)
        print(f"{method}: {', '.join(f'{ms:.4f}' for ms in medians)} ms; spread {spread:.1%}")
    return product["median_ms"]


def three_lies(x, w, trusted_ms):
    heading("Lie 1: a wall clock without a sync")
    start = time.perf_counter()
    for _ in range(20):
        x @ w
    naive_ms = (time.perf_counter() - start) * 1e3 / 20
    print(f"It measured {naive_ms:.4f} ms, which is the launch. Trust {trusted_ms:.4f} ms.")

    heading("Lie 2: the first call of a compiled function")
    compiled = torch.compile(lambda: torch.relu(x @ w))
    first = ft.bench_cuda(compiled, warmup=0, repeat=10)
    steady = ft.bench_cuda(compiled)["median_ms"]
    print(
        f"It measured {first['samples'][0]:,.0f} ms, which is the compiler. Trust {steady:.4f} ms."
    )
    show_warnings(first)

    heading("Lie 3: one repeat")
    time.sleep(1)  # as between two cells of a notebook
    once = ft.bench_cuda(lambda: x @ w, warmup=0, repeat=1)
    print(f"It measured {once['median_ms']:.4f} ms, with unknown noise. Trust {trusted_ms:.4f} ms.")
    show_warnings(once)


def size_matters(plot):
    heading("fp16 x @ w from n = 256 to 4096")

    def make_product(n):
        x, w = matrix(n), matrix(n)
        return lambda: x @ w

    rows = ft.sweep(make_product, SIZES, flops=lambda n: 2 * n**3, method="kernel", plot=plot)[
        "rows"
    ]
    small, large = rows[0], rows[-1]
    print(
        f"A time means nothing without n: {(large['size'] // small['size']) ** 3:,} times the work"
        f" took {large['median_ms'] / small['median_ms']:.0f} times as long, because\nthe smallest"
        f" product reaches {small['tflops_share_of_peak']:.0%} of the peak and the largest"
        f" {large['tflops_share_of_peak']:.0%}."
    )


def bandwidth(x, y):
    heading(f"Adding at {N}² in fp16, counted as 3·n²·2 bytes")
    for name, function in (("x + x", lambda: x + x), ("x + y", lambda: x + y)):
        result = ft.bench_cuda(function, bytes_moved=3 * N * N * 2, method="kernel")
        print(
            f"{name}: {result['median_ms']:.4f} ms, {result['gbps']:,.0f} GB/s,"
            f" {result['gbps_share_of_peak']:.0%} of {result['peak_gbps']:,.0f}:"
            f" {result['bound']}-bound"
        )
        show_warnings(result)
    print("x + x reads one matrix twice, so it moves only 2·n²·2 bytes: the count flatters it.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", help="an image file for the sweep, such as sweep.png")
    plot = parser.parse_args().plot
    if not torch.cuda.is_available():
        raise SystemExit("No GPU was found. docs/honest-timer.md has this example's results.")
    warnings.simplefilter("ignore", ft.BenchmarkWarning)  # they are printed in place instead
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    x, w = matrix(), matrix()
    three_lies(x, w, two_questions(x, w))
    size_matters(plot)
    bandwidth(x, w)


if __name__ == "__main__":
    main()

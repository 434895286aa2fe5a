"""Repeated siblings share a row and a finding, and the report at exit fits a screen."""

import io
import re
import shlex

import pytest

import fhelium_trace as ft
from fhelium_trace._snapshot import write_text
from fhelium_trace.analysis.siblings import families, joint_name
from fhelium_trace.cli import main

pytestmark = pytest.mark.parametrize("recorder", ["native"])
MODEL = """
import torch
torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 32, enable_nested_tensor=False)
ft.instrument(model)
for _ in range(12):
    with ft.timed_region("step"):
        model(torch.rand(2, 8, 16))
"""


def at_exit(snapshot):
    write_text(snapshot, file := io.StringIO(), is_brief=True)
    return file.getvalue()


def rows(report):
    lines = report.partition("\nregion ")[2].partition("\n\n")[0].splitlines()[1:-1]
    return {name: rest for name, *rest in (re.split(r"(?<=\S)  +", line) for line in lines)}


def width(report):
    """But for lines with a file's path, which are never wrapped."""
    return max(len(x) for x in report.splitlines() if not re.search(r"\.py:\d|\.ftrace", x))


def words(report):
    return " ".join(report.split())


def on_cpu(machine, ms_of, layers=32, steps=10, attn="layers.{}.attn"):
    """`ms_of(layer, step)` is the time of a layer's attn, which has 4 ms of its own besides."""
    for step in range(steps):
        for layer in range(layers):
            with ft.timed_region(f"layers.{layer}"):
                machine.cpu(4)
                with ft.timed_region(attn.format(layer)):
                    machine.cpu(ms_of(layer, step))
    return ft.snapshot()


def on_gpu(gpu, layers, odd=False):
    """Each attn launches tiny kernels, and each mlp copies. With `odd`, two layers differ."""
    for _ in range(4):
        with ft.timed_region("step"):
            for layer in range(layers):
                with ft.timed_region(f"model.layers.{layer}"):
                    with ft.timed_region(f"model.layers.{layer}.self_attn"):
                        for _ in range(200 if odd and layer == 7 else 20):
                            gpu.launch(0.001)
                    with ft.timed_region(f"model.layers.{layer}.mlp"):
                        if odd and layer == 19:
                            gpu.launch(1)
                            gpu.synchronize()
                        else:
                            gpu.copy(1, 10**7, "to_device")
    return ft.snapshot(wait=True)


def test_like_layers_share_a_row_with_true_figures_and_the_data_stay_whole(machine):
    snapshot = on_cpu(machine, lambda layer, step: 1 + layer / 310)
    assert rows(snapshot.render()) == {
        "layers.{0-31}": ["320", "100%", "79%", "5.05 ms", "5.10 ms", "host-only"],
        "  .attn": ["320", "21%", "21%", "1.05 ms", "1.10 ms", "host-only"],
    }
    assert "layers.{0-31}" in snapshot.render("markdown") and "--full" in snapshot.render()
    assert len(rows(snapshot.render(full=True))) == len(rows(snapshot.render(sort="p99"))) == 64
    assert len(snapshot.regions) == len(snapshot.to_dict()["regions"]) == 64
    assert len(snapshot.render("csv").splitlines()) == 1 + snapshot.render("hgrm").count("Tag=")
    assert "layers.{0-31}.attn  " in snapshot.render(filter="attn")


@pytest.mark.parametrize(
    ("ms_of", "names", "said"),
    [
        (
            lambda layer, step: 11 if layer == 7 else 1,
            ["layers.{0-6,8-31}", "  .attn", "layers.7", "  .attn"],
            "layers.7 (host p50 15.0 ms against 5.00 ms)",
        ),
        (
            lambda layer, step: 2 if layer == 7 else 1,
            ["layers.{0-31}", "  .attn (in 31)", "  layers.7.attn"],
            "layers.7.attn (host p50 2.00 ms against 1.00 ms)",
        ),
        (
            lambda layer, step: 101 if (layer, step) == (7, 5) else 1,
            ["layers.{0-6,8-31}", "  .attn", "layers.7", "  .attn"],
            "layers.7 (host total 150 ms against 50.0 ms)",
        ),
        (
            lambda layer, step: 11 if layer % 4 == 3 else 1,
            ["layers.* (24)", "  .attn", "layers.* (8)", "  .attn"],
            "layers.{3,7,11,15,19,23,27,31} (host p50 15.0 ms against 5.00 ms)",
        ),
    ],
)
def test_a_slower_member_keeps_its_row_and_is_named(machine, ms_of, names, said):
    report = on_cpu(machine, ms_of).render()
    lines = report.partition("\nregion ")[2].partition("\n(outside")[0].splitlines()[1:]
    assert sorted(re.split(r"(?<=\S)  ", line)[0] for line in lines) == sorted(names)
    assert f"Unlike their siblings: {said}." in words(report)


def test_siblings_that_share_only_their_names_are_not_folded(machine):
    for number in range(40):
        ft.record(f"op_{number}", host_ms=2 ** (number % 8))
    assert len(rows(ft.snapshot().render())) == 40


@pytest.mark.parametrize("calls_from", ["callbacks"])
def test_a_finding_on_many_keys_is_told_once_and_queued_shapes_show_their_own_rate(exact):
    for _ in range(3):
        for size in range(1, 7):
            with ft.timed_region("gemm", key=size, flops=size * 1e9):
                exact.launch(size)
        exact.synchronize()
    report = ft.snapshot(wait=True).render()
    assert re.findall(r"^\d\. (.*?): ", report, re.MULTILINE) == ["gemm [6 keys]"]
    assert list(rows(report)) == ["gemm", *(f"  [{size}]" for size in range(6, 0, -1))]
    delivered, device = re.search(r"\ngemm \[6\] +(\S+) +(\S+)\n", report).groups()
    assert (float(delivered), float(device)) == pytest.approx((6 / 21, 1), rel=0.02)


def test_a_child_with_no_number_is_named_by_its_layer(machine):
    report = on_cpu(machine, lambda layer, step: 1 + (layer == 7), attn="attn").render()
    assert list(rows(report)) == ["layers.{0-31}", "  attn (in 31)", "  layers.7 > attn"]


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["conv1", "conv2", "conv3"], 3),
        (["conv1d", "conv2d", "conv3d", "conv4d"], 4),
        ([f"blocks.{block}.norm{n}" for block in range(5) for n in (1, 2)], 2),
        (["9" * 5000 + str(n) for n in range(4)], 4),
    ],
)
def test_what_counts_as_repeated(recorder, names, count):
    found = families((name,) for name in names)
    assert len({found[name,] for name in names}) == count


def test_a_joint_name_claims_no_region_that_is_not_there(recorder):
    assert joint_name(["a08", "a09", "a10", "a12"]) == "a{08-10,12}"
    assert joint_name(["a1.b1", "a1.b2", "a2.b1"]) == "a*.b*"


@pytest.mark.parametrize("calls_from", ["callbacks"])
def test_a_joint_finding_names_the_sibling_that_lacks_it(exact):
    for _ in range(3):
        for layer in range(6):
            with ft.timed_region(f"layer{layer}"):
                exact.launch(2)
                if layer == 4:
                    exact.synchronize()
            exact.cpu(3)
    assert "Not in layer4 (device-bound)." in words(ft.snapshot(wait=True).render())


@pytest.mark.parametrize("calls_from", ["callbacks"])
def test_eight_layers_in_exact_give_each_finding_once(exact):
    snapshot = on_gpu(exact, 8)
    report = snapshot.render()
    copying = [each for each in snapshot.findings if each.kind == "transfer-bound"]
    assert [each.path for each in copying] == [("step",)] and len(report.splitlines()) < 50
    titles = re.findall(r"^\d+\. (?:\S+ in )?(.*?): ([\w-]+)", report, re.MULTILINE)
    assert titles == [
        ("step", "transfer-bound"),
        ("step > model.layers.{0-7}.self_attn", "launch-bound"),
    ]
    assert re.search(r"\n    \.self_attn +20 +20.0 µs", report.partition("mean later call")[2])
    assert len(re.findall(r"^\d+\. ", snapshot.render(full=True), re.MULTILINE)) == 9


@pytest.mark.parametrize("calls_from", ["callbacks"])
@pytest.mark.parametrize("columns", [80, 100])
def test_32_flagged_layers_fit_a_screen_and_the_odd_ones_are_named(exact, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    report = at_exit(on_gpu(exact, 32, odd=True))
    assert len(report.splitlines()) < 50 and width(report) <= columns
    assert ".." not in report.partition("\n")[2]
    assert "is at stake in model.layers.7.self_attn (" in words(report)
    unlike = words(report).partition("Unlike their siblings:")[2]
    assert "model.layers.7 (" in unlike and "model.layers.19 (device-bound)" in unlike


@pytest.mark.parametrize("columns", [80, 100])
def test_a_real_32_layer_model_fits_a_screen(python, columns):
    report = python(MODEL, COLUMNS=columns).stderr
    assert len(report.splitlines()) < 50 and width(report) <= columns
    assert re.search(r"\n  layers\.[{*]", report) and len(ft.load().regions) == 1 + 32 * 9


def test_the_exit_report_keeps_what_matters_and_its_command_shows_the_rest(python, capsys):
    source = """
        for number in range(200):
            name = "".join(chr(97 + int(digit)) for digit in str(number))
            ft.record(f"op_{name}", host_ms=500 if number == 123 else 0.001)
    """
    *lines, hint, command = python(source).stderr.splitlines()
    shown = [line.split()[0] for line in lines if line.startswith("op_")]
    assert len(lines) + 2 < 50 and shown[0] == "op_bcd"
    assert hint == f"Shortened, with {200 - len(shown)} rows left out. For the rest:"
    assert main(shlex.split(command)[1:]) == 0 and len(rows(capsys.readouterr().out)) == 200
    unsaved = python(source, FHELIUM_TRACE_OUTPUT=0).stderr
    assert "report(full=True) shows the rest" in words(unsaved)

"""Needless uploads, lost overlap, and predicted savings against the real ones."""

import ctypes
import mmap

import numpy as np
import pytest
from standin.arrays import Arrays
from standin.heard import Heard

import fhelium_trace as ft
from fhelium_trace.recording import cupti_library
from fhelium_trace.runtime import provenance

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])
HASH_LIBRARY = cupti_library.hash_library  # the fixtures replace it
CALLS, COUNT = 40, 250_000  # an array of that many numbers takes 2 ms to copy


def play(gpu, step, calls=CALLS):
    ft.reset()
    for number in range(calls):
        with ft.timed_region("step"):
            step(number)
    gpu.cpu(200)
    return ft.snapshot(wait=True)


def kinds(snapshot):
    return {finding.kind: finding for finding in snapshot.findings}


def follow(gpu, kind, before, after):
    """The finding, once the advice has been seen to save what it predicts, and to end it."""
    first, second = play(gpu, before), play(gpu, after)
    saved_ms = first.region("step").host.total_ms - second.region("step").host.total_ms
    assert kinds(first)[kind].saving_ms == approx(saved_ms, 0.1)
    assert kind not in kinds(second) or kinds(second)[kind].at_stake_ms < saved_ms / 3
    return kinds(first)[kind]


def compute(gpu, ms=5):
    gpu.launch(ms)
    gpu.synchronize()


def test_a_repeated_upload_is_told_from_a_changing_one_beside_it(arrays):
    matrix, vector = np.arange(COUNT, dtype=float), np.zeros(COUNT)

    def step(number, uploads_matrix=True):
        vector[0] += 1
        if uploads_matrix:
            arrays.upload(matrix.copy())
        arrays.upload(vector)
        compute(arrays)

    finding = follow(arrays, "repeated-upload", step, lambda number: step(number, False))
    (line,) = finding.lines
    assert line.line == step.__code__.co_firstlineno + 3
    assert line.unchanged_bytes == approx((CALLS - 1) * matrix.nbytes, 0.03)
    assert "to save" in play(arrays, step).render()


def test_two_operands_on_one_line_share_it(arrays):
    matrix, vector = np.arange(COUNT, dtype=float), np.zeros(COUNT)

    def step(number):
        vector[0] += 1
        for each in (matrix, vector):
            arrays.upload(each)
        compute(arrays)

    assert kinds(play(arrays, step))["repeated-upload"].saving_ms == approx(2 * CALLS, 0.1)


@pytest.mark.parametrize("position", [0, 12_345, COUNT // 2 + 1, COUNT - 1])
def test_a_buffer_with_one_changed_element_is_never_called_unchanged(arrays, position):
    data = np.ones(COUNT)

    def step(number):
        arrays.download(data)
        data[position] = np.nextafter(data[position], 2)
        arrays.upload(data)
        compute(arrays)

    snapshot = play(arrays, step)
    assert [x.unchanged_bytes for x in snapshot.lines if x.kind == "to_device"] == [0]
    assert kinds(snapshot).keys().isdisjoint({"repeated-upload", "round-trip"})


def test_a_line_that_repeats_itself_in_one_region_is_judged_anew_in_another(arrays):
    data = np.zeros(COUNT)
    for changes in (0, 1):
        for number in range(CALLS):
            data[1000 + number] += changes
            with ft.timed_region("step", key=changes):
                arrays.copy(0.01, data.nbytes, "to_device", host=data.ctypes.data)
    snapshot = ft.snapshot(wait=True)
    found = [snapshot.region("step", key=key).lines[0].unchanged_bytes for key in "01"]
    assert found == [approx(CALLS * data.nbytes, 0.03), 0]


def test_real_batches_are_not_taken_for_the_dummy_ones_before_them(arrays):
    batch = np.zeros(COUNT)

    def step(number):
        batch[:] = max(0, number - 9)
        arrays.copy(0.01, batch.nbytes, "to_device", host=batch.ctypes.data)

    assert play(arrays, step).lines[0].unchanged_bytes == 9 * batch.nbytes


def test_a_finding_says_how_many_uploads_were_hashed(arrays):
    data = np.zeros(COUNT)
    snapshot = play(
        arrays, lambda _: arrays.copy(0.2, data.nbytes, "to_device", host=data.ctypes.data)
    )
    assert "rests on hashing 6 of them" in kinds(snapshot)["repeated-upload"].reason


@pytest.mark.parametrize("pinned", [False, True])
def test_a_round_trip_names_both_of_its_lines(arrays, pinned):
    data = arrays.pinned(10 * COUNT) if pinned else np.zeros(COUNT)

    def step(number, uploads=True):
        compute(arrays)
        data[0] += 1
        if uploads:
            arrays.download(data), arrays.synchronize()
            arrays.upload(data), arrays.synchronize()
        compute(arrays)

    finding = follow(arrays, "round-trip", step, lambda number: step(number, False))
    first = step.__code__.co_firstlineno
    assert [each.line - first for each in finding.lines] == [5, 4]
    assert f"test_savings.py:{first + 4}," in finding.reason


def unreadable(gpu, size):
    """The address of pinned memory, reading which would end the process."""
    gpu.pages = mmap.mmap(-1, size)
    address = ctypes.addressof(ctypes.c_char.from_buffer(gpu.pages))
    gpu.driver.standin_pin(ctypes.c_uint64(address), ctypes.c_uint64(size))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), size, 0) == 0
    return address


def test_a_download_that_has_not_finished_is_not_read(arrays):
    address = unreadable(arrays, size := 1 << 20)
    side = arrays.stream()

    def step(number):
        arrays.copy(1, size, "to_host", pinned=True, host=address)
        arrays.synchronize(side)
        arrays.copy(1, size, "to_device", pinned=True, host=address)
        arrays.synchronize()
        arrays.copy(1, size, "to_host", pinned=True, host=address)
        arrays.spend("cudaFree", 0.1)  # as another thread might
        arrays.synchronize()
        with arrays.capturing(side):
            arrays.copy(0, size, "to_device", pinned=True, host=address, stream=side)

    assert {x.unchanged_bytes for x in play(arrays, step, 5).lines} == {None}


def test_no_byte_beside_a_copy_is_read(arrays):
    pages = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    for guard in (address, address + 2 * mmap.PAGESIZE):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), mmap.PAGESIZE, 0) == 0

    def step(number):
        for size in (1, 7, 129, mmap.PAGESIZE):
            for start in (mmap.PAGESIZE, 2 * mmap.PAGESIZE - size):
                arrays.copy(0.1, size, "to_device", host=address + start)

    assert play(arrays, step, 3).lines[0].unchanged_bytes > 0


def test_an_upload_that_the_host_does_not_wait_for_gets_no_prediction(arrays):
    data, side = arrays.pinned(10 * COUNT), arrays.stream()

    def step(number):
        arrays.upload(data, side)
        compute(arrays)

    finding = kinds(play(arrays, step))["repeated-upload"]
    assert finding.saving_ms is None and "may be no shorter" in finding.reason


@pytest.mark.parametrize(("gpu_ms", "cpu_ms"), [(17, 15), (3, 10), (10, 2)])
def test_a_wait_before_cpu_work_is_lost_overlap(arrays, gpu_ms, cpu_ms):
    def before(number):
        arrays.launch(gpu_ms)
        arrays.item()
        arrays.cpu(cpu_ms)

    def after(number):
        arrays.launch(gpu_ms)
        arrays.cpu(cpu_ms)
        arrays.item()

    finding = follow(arrays, "lost-overlap", before, after)
    assert [x.line for x in finding.lines] == [before.__code__.co_firstlineno + 2]
    assert finding.advice.startswith("If what follows does not need the result")


def test_no_overlap_is_lost_while_another_stream_keeps_the_gpu_busy(arrays):
    side = arrays.stream()

    def step(number):
        arrays.launch(10, side)
        compute(arrays)
        arrays.cpu(5)

    assert "lost-overlap" not in kinds(play(arrays, step))


def test_lost_overlap_outside_all_regions_is_shown_in_every_format(arrays):
    for _ in range(10):
        with ft.timed_region("launch"):
            arrays.launch(5)
        arrays.item()
        arrays.cpu(5)
    snapshot = ft.snapshot(wait=True)
    assert kinds(snapshot)["lost-overlap"].path == ()
    for format in ("text", "markdown", "html"):
        assert "arrays.item()" in snapshot.render(format, flagged=True)


def test_pinning_saves_what_is_predicted(arrays):
    pageable, pinned = np.zeros(COUNT), arrays.pinned(COUNT)

    def step(data):
        data[0] += 1
        arrays.upload(data)
        compute(arrays, 0.5)

    finding = follow(arrays, "transfer-bound", lambda _: step(pageable), lambda _: step(pinned))
    assert "pinned buffers, at 50 GB/s" in finding.reason


@pytest.mark.parametrize(
    ("links", "gbps"),
    [([(4, 16)], "24"), ([(5, 16), (3, 8)], "6"), ([(None, None)], "50"), ([(99, 16)], "50")],
)
def test_pinning_is_predicted_at_the_rate_of_the_link(arrays, monkeypatch, links, gbps):
    card = {"name": "card", "total_memory_bytes": 1, "compute_capability": [9, 0]}
    devices = [{**card, "pcie_generation": a, "pcie_width": b} for a, b in links]
    monkeypatch.setattr(provenance, "_gpus", lambda _: {"devices": devices, "peer_access": []})
    data = np.zeros(COUNT)

    def step(number):
        data[0] += 1
        arrays.upload(data)
        compute(arrays, 0.5)

    assert f"buffers, at {gbps} GB/s" in kinds(play(arrays, step))["transfer-bound"].reason


def test_reusing_buffers_saves_only_the_time_in_which_no_kernel_runs(arrays):
    def before(number):
        arrays.spend("cudaMalloc", 3)
        arrays.launch(1)
        arrays.spend("cudaFree", 3)
        arrays.synchronize()

    finding = follow(arrays, "host-bound", before, lambda _: compute(arrays, 1))
    assert "reuse them" in finding.advice and len(finding.lines) == 2


def test_allocating_is_found_in_a_call_that_is_as_short_as_a_few_launches(arrays):
    def after(number):
        for _ in range(10):
            arrays.launch(0.01)
        arrays.synchronize()

    def before(number):
        arrays.spend("cudaMalloc", 0.4)
        after(number)
        arrays.spend("cudaFree", 0.4)

    assert "reuse them" in follow(arrays, "host-bound", before, after).advice


def test_each_second_is_claimed_once_and_reports_rank_by_saving(arrays):
    constant, changing = np.arange(COUNT, dtype=float), np.zeros(2 * COUNT)

    def step(number):
        with ft.timed_region("inner"):
            changing[0] += 1
            arrays.upload(constant)
            arrays.upload(changing)
        for _ in range(2):
            changing[0] += 1
            arrays.upload(changing)
        arrays.cpu(4)
        arrays.launch(5)
        with ft.timed_region("read"):
            arrays.item()

    snapshot = play(arrays, step)
    savings = {(x.kind, x.path[-1]): x.saving_ms / CALLS for x in snapshot.findings if x.saving_ms}
    assert savings == {
        ("transfer-bound", "step"): approx(12, 0.1),
        ("repeated-upload", "inner"): approx(2, 0.1),
    }
    kinds_in_order, text = [x.kind for x in snapshot.findings], snapshot.render()
    assert (
        kinds_in_order[:2] == ["transfer-bound", "repeated-upload"] and "backlog" in kinds_in_order
    )
    assert [x["kind"] for x in snapshot.to_dict()["findings"]] == kinds_in_order
    assert (
        text.index(": transfer-bound") < text.index(": repeated-upload") < text.index(": backlog")
    )


def test_a_small_constant_upload_does_not_speak_for_a_large_one_on_its_line(arrays):
    small, large = np.ones(1000), np.zeros(COUNT)

    def step(number):
        large[0] += 1
        for each in [small] * 20 + [large]:
            arrays.upload(each)

    (line,) = play(arrays, step).lines
    assert line.unchanged_bytes == approx(CALLS * 20 * small.nbytes, 0.01)


def test_a_wait_for_another_gpu_does_not_finish_a_download(arrays):
    address = unreadable(arrays, size := 1 << 20)

    def step(number):
        arrays.copy(1, size, "to_host", pinned=True, host=address)
        arrays.use(1)
        with Heard(arrays._machine).calling("cuCtxSynchronize"):
            arrays.cpu(0.1)
        arrays.use(0)
        arrays.copy(1, size, "to_device", pinned=True, host=address)

    assert {x.unchanged_bytes for x in play(arrays, step, 3).lines} == {None}


def test_the_package_xxhash_is_loaded_along_with_cupti(with_cupti, monkeypatch):
    monkeypatch.setattr(cupti_library, "hash_library", HASH_LIBRARY)
    ft.configure(mode="auto")
    with_cupti.use(0)
    gpu, data = Arrays(Heard(with_cupti)), np.ones(COUNT)
    snapshot = play(gpu, lambda _: gpu.upload(data))
    assert "repeated-upload" in kinds(snapshot) and "hashing" in snapshot.render()


def test_pinned_memory_that_the_cpu_may_not_read_is_not_hashed(arrays):
    address = unreadable(arrays, size := 1 << 20)
    for _ in range(10):
        with ft.timed_region("x"):
            arrays.copy(1, size, "to_device", pinned=True, host=address)
            arrays.synchronize()
    upload = next(x for x in ft.snapshot(wait=True).region("x").lines if x.kind == "to_device")
    assert (upload.count, upload.unchanged_bytes) == (10, None)

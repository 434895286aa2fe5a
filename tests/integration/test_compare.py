"""`compare`: totals, intervals and the gate."""

import dataclasses
import json
import math
import os
import random
import subprocess
import sys

import pytest
import scipy.stats

import fhelium_trace as ft
from fhelium_trace.cli import main
from fhelium_trace.compare.student import critical_value, ratio_interval

FIVE = [0.99, 0.995, 1, 1.005, 1.01]


@pytest.fixture
def recorder():
    return "native"


@pytest.fixture
def run(machine, tmp_path, monkeypatch):
    """Returns a function that runs regions on the CPU, and saves the run in a folder."""
    monkeypatch.chdir(tmp_path)
    draw = random.Random(0).lognormvariate

    def one(folder, *, calls=20, first_ms=0, set_up_ms=0, **regions_ms):
        ft.reset()
        machine.cpu(set_up_ms)
        for call in range(calls):
            for name, ms in regions_ms.items():
                with ft.timed_region(name):
                    machine.cpu(ms * draw(0, 0.002) + (0 if call else first_ms))
        return ft.dump(f"{folder}/")

    return one


def command(capsys, *arguments, status=0):
    assert main(["compare", *arguments]) == status
    return " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize("freedom", [1, 2.5, 8, 200])
@pytest.mark.parametrize("tail", [0.025, 1e-3, 1e-6])
def test_the_critical_value_is_scipys(tail, freedom):
    assert critical_value(tail, freedom) == pytest.approx(
        scipy.stats.t.isf(tail, freedom), rel=1e-5
    )


def test_the_interval_is_welchs():
    base, new = [100, 104, 97, 101, 99], [120, 111, 131]
    logs = [list(map(math.log, side)) for side in (new, base)]
    theirs = scipy.stats.ttest_ind(*logs, equal_var=False).confidence_interval(0.95)
    assert ratio_interval(base, new, 0.05) == pytest.approx(list(map(math.exp, theirs)), rel=0.005)


def test_each_verdict_from_every_run_of_a_directory(run, capsys):
    for noise in FIVE:
        run("base", same=noise, up=noise, down=noise, noisy=noise**30, gone=1)
        run("new", same=noise, up=1.2 * noise, down=noise / 2, noisy=noise**30, added=1)
    result = ft.compare("base", "new")
    found = {
        each.path[0]: each.host.verdict if each.host else each.status for each in result.regions
    }
    assert found == {
        "same": "equivalent",
        "up": "slower",
        "down": "faster",
        "noisy": "undecided",
        "gone": "gone",
        "added": "added",
    }
    up = next(each.host for each in result.regions if each.path == ("up",))
    assert up.low < 1.2 < up.high < 1.25 and up.basis == "runs"
    assert (result.base_runs, result.new_runs, result.warnings, result.failed) == (5, 5, (), False)
    assert command(capsys, "base", "new").startswith("Wall time: 100 ms -> 94")
    assert "more than 5% slower: up (host), up (total)." in command(
        capsys, "base", "new", "--fail-above", "5%", status=1
    )
    assert "undecided: up (" in command(capsys, "base", "new", "--fail-above", "19 %")
    assert json.loads(command(capsys, "base", "new", "--format", "json")) == result.to_dict()


def test_more_regions_need_more_evidence(run):
    for folder, slowdown in (("base", 1), ("new", 1.04)):
        for noise in FIVE:
            run(f"few {folder}", x=slowdown * noise, calls=3)
            run(f"many {folder}", x=slowdown * noise, calls=3, **{f"r{n}": 0.1 for n in range(200)})
    assert ft.compare("few base", "few new", fail_above=0.02).failed
    assert not ft.compare("many base", "many new", fail_above=0.02).failed


@pytest.mark.parametrize(("calls", "basis"), [(500, "windows"), (4, None)])
def test_one_run_a_side_is_judged_on_windows_never_on_calls_and_says_so(run, calls, basis):
    result = ft.compare(run("a", x=20, calls=calls), run("b", x=30, calls=calls), fail_above=0.05)
    assert (result.regions[0].host.basis, result.failed) == (basis, bool(basis))
    assert result.wall.verdict == "undecided" and "run-to-run noise" in str(result)


@pytest.mark.parametrize(("ms", "fails"), [(24, False), (26, True)])
def test_windows_fail_only_on_a_quarter_more(run, ms, fails):
    result = ft.compare(run("a", x=20, calls=100), run("b", x=ms, calls=100), fail_above=0.05)
    host = result.regions[0].host
    assert (host.verdict, host.fails, result.failed) == ("slower", fails, fails)
    assert fails or "undecided: " in str(result)


@pytest.mark.parametrize("change", [{"calls": 30}, {"first_ms": 10}])
@pytest.mark.parametrize("base_runs", [1, 5])
def test_a_total_fails_though_the_mean_call_and_the_wall_time_do_not(run, change, base_runs):
    for at, noise in enumerate(FIVE):
        if at < base_runs:
            run("base", x=noise, set_up_ms=300)
        run("new", x=noise, set_up_ms=100 * (at + 1), **change)
    result = ft.compare("base", "new", fail_above=0.05)
    (region,) = result.regions
    assert result.failed and not result.wall.fails and not region.host.fails
    assert region.total.ratio == pytest.approx(1.5, rel=0.02) and region.total.basis == "runs"
    assert "slower: x (total)." in str(result)


@pytest.mark.parametrize(
    ("base", "new", "limit", "failing"),
    [
        ({}, {"set_up_ms": 1200}, "5%", "wall time"),
        ({}, {"set_up_ms": 1000}, "5%", None),
        ({}, {"set_up_ms": 1200}, "150%", None),
        ({}, {"first_ms": 110}, "5%", "x (total)"),
        ({}, {"calls": 9}, "5%", "x (total)"),
        ({}, {"calls": 7}, "5%", None),
        ({"set_up_ms": 5000}, {"set_up_ms": 5000, "calls": 9}, "5%", None),  # 2% of the run
        ({"set_up_ms": 0, "x": 1}, {"set_up_ms": 0, "x": 4}, "5%", None),  # 12 ms
    ],
)
def test_with_one_run_a_side_a_doubling_that_matters_fails(run, capsys, base, new, limit, failing):
    usual = {"x": 25, "calls": 4, "set_up_ms": 480}
    run("base", **usual | base), run("new", **usual | new)
    printed = command(capsys, "base", "new", "--fail-above", limit, status=int(bool(failing)))
    assert printed.endswith(f"slower: {failing}." if failing else "only if it has doubled.")


@pytest.mark.parametrize(("new_ms", "fails"), [((90, 200), True), ((70, 400), False)])
def test_a_doubling_needs_no_interval_if_every_run_shows_it(run, new_ms, fails):
    for base, new in zip((20, 40), new_ms, strict=True):
        run("base", x=base, calls=1), run("new", x=new, calls=1)
    result = ft.compare("base", "new", fail_above=0.05)
    assert result.wall.low < 1 and result.failed == fails
    assert ft.compare("new", "base").wall.verdict == ("faster" if fails else "undecided")


def test_device_spans_that_overlap_are_not_judged_as_a_total(machine):
    machine.use(0)
    streams, sides = [machine.stream() for _ in range(4)], []
    for used in (streams[:1], streams):
        ft.reset()
        for stream in used:
            with ft.timed_region("x", stream=stream):
                machine.launch(50, stream)
        for stream in used:
            machine.synchronize(stream)
        sides.append(ft.snapshot())
    result = ft.compare(*sides, fail_above=0.05)
    assert result.regions[0].new_total_ms == pytest.approx(200, rel=0.01)
    assert not result.failed and "spans overlap" in str(result)


def test_two_dumps_of_one_run_are_one_run(run):
    run("base", x=1)
    ft.record("x", host_ms=1)
    ft.dump("base/again.ftrace")
    assert ft.compare("base", [ft.snapshot(), "base"]).new_runs == 1


def test_set_up_in_the_first_call_gives_the_break_even_count(run, capsys):
    for _ in range(2):
        run("base", matvec_cpu=10)
        run("new", matvec_gpu=2, first_ms=404)
    (region,) = ft.compare("base", "new", pairs={"matvec_cpu": "matvec_gpu"}).regions
    assert (region.base_total_ms, region.new_total_ms) == pytest.approx((200, 444), rel=0.01)
    assert region.break_even_calls == 51 and region.host.ratio == pytest.approx(0.2, rel=0.01)
    printed = command(capsys, "base", "new", "--pair", "matvec_cpu=matvec_gpu")
    assert "matvec_gpu (was matvec_cpu) 20 20 200 ms 444 ms 2.22 " in printed
    assert "slower, pays from 51 calls" in printed
    assert "No region is on both sides" in command(capsys, "base", "new")


def test_set_up_outside_the_region_counts_against_the_run(run):
    result = ft.compare(run("base", x=10), run("new", x=2, set_up_ms=404))
    assert result.regions[0].break_even_calls is None
    assert (result.break_even.path, result.break_even.calls) == (("x",), 51)


@pytest.mark.parametrize("every", [1, 3])
def test_an_offload_that_only_returns_early_has_not_paid(run, machine, every):
    machine.use(0)
    for folder in ("base", "new") * 2:
        ft.reset()
        for _ in range(30):
            with ft.timed_region("x", device="cpu" if folder == "base" else None, every=every):
                machine.cpu(2) if folder == "base" else machine.launch(5)
            machine.synchronize()
        ft.dump(f"{folder}/")
    result = ft.compare("base", "new", fail_above=0.05)
    (region,) = result.regions
    assert [change.verdict for _, change in region.changes()] == ["faster", "slower", "slower"]
    assert (region.base_total_ms, region.new_total_ms) == pytest.approx((60, 150), rel=0.01)
    assert result.failed and region.break_even_calls is None and region.is_estimate == (every > 1)


def nested(*paths):
    ft.reset()
    for path in paths:
        for call in reversed([ft.start(name) for name in path.split("/")]):
            call.stop()
    return ft.snapshot()


@pytest.mark.parametrize(
    ("base", "new", "pairs", "matches"),
    [
        (["a/k"], ["b/k"], {"a": "b"}, {"b": "a", "b/k": "a/k"}),
        (["p/a/k"], ["q/b/k"], {"a": "b"}, {"q/b": "p/a", "q/b/k": "p/a/k"}),
        (["a", "b"], ["a", "b"], {"a": "b"}, {"b": "a"}),
        (["p/a"], ["q/a"], {"a": "a"}, {"q/a": "p/a"}),
    ],
)
def test_a_pair_takes_its_children_along_and_may_have_moved(machine, base, new, pairs, matches):
    regions = ft.compare(nested(*base), nested(*new), pairs=pairs).regions
    matched = [each for each in regions if each.status == "matched"]
    assert {"/".join(each.path): "/".join(each.base_path) for each in matched} == matches


def test_a_paired_name_may_hold_an_equals_sign(run, capsys):
    run("base", **{"n=1": 1}), run("new", **{"n=2": 1})
    assert "n=2 (was n=1)" in command(capsys, "base", "new", "--pair", "n=1=n=2")


def test_other_machines_and_modes_are_warned_of(run):
    base = ft.load(run("base", x=1))
    (process,) = base._run.processes
    other = {**process, "mode": "events", "cpu": {"model": "Z80"}}
    new = ft.Snapshot(dataclasses.replace(base._run, processes=(other,)))
    machines, modes, _ = ft.compare(base, new).warnings
    assert "machines differ" in machines and "Z80" in machines and "mode sampled" in modes


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["base", "missing"], "cannot read missing"),
        (["base", "empty.ftrace"], "the new side recorded nothing"),
        (["base", "base", "--fail-above", "0.05"], "such as 5%"),
        (["base", "base", "--fail-above=-5%"], "such as 5%"),
        (["base", "base", "--pair", "solve"], "OLD=NEW"),
        (["base", "base", "--pair", "solve=solv"], "Did you mean 'solve'"),
    ],
)
def test_bad_input_exits_with_2(run, capsys, arguments, cause):
    run("base", solve=1)
    ft.merge().save("empty.ftrace")
    assert cause in command(capsys, *arguments, status=2)


def test_a_damaged_run_is_named_and_the_others_count(run):
    for _ in range(3):
        last = run("base", x=1)
    ft.reset()
    last.write_bytes(b"")
    result = ft.compare("base", "base")
    assert result.base_runs == 2 and last.name in result.warnings[0]


def test_the_gate_holds_when_nobody_reads_the_report(run):
    for noise in FIVE:
        run("base", x=noise), run("new", x=2 * noise)
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["compare", "base", "new", "--fail-above", "5%"]
    status = subprocess.call([sys.executable, "-m", "fhelium_trace", *arguments], stdout=writer)
    os.close(writer)
    assert status == 1


def test_launches_that_queue_up_are_judged_by_their_own_work(run, machine):
    machine.use(0)
    for folder in ("base", "new") * 2:
        ft.reset()
        for _ in range(100):
            with ft.timed_region("x"):
                machine.cpu(10) if folder == "base" else machine.launch(2)
            with ft.timed_region("log"):
                machine.cpu(0.25)
        machine.synchronize()
        ft.dump(f"{folder}/")
    result = ft.compare("base", "new", fail_above=0.05)
    x, log = sorted(result.regions, key=lambda region: -region.base_total_ms)
    assert not result.failed and x.new_total_ms == pytest.approx(200, rel=0.01)
    assert log.new_total_ms == pytest.approx(25, rel=0.01)
    assert (x.device.verdict, x.ready) == ("faster", None)
    assert (log.host.verdict, log.device, log.ready) == ("equivalent", None, None)


def recorded(calls, host_ms, **clocks):
    ft.reset()
    for _ in range(calls):
        ft.record("x", host_ms=host_ms, **clocks)
    return ft.snapshot()


def test_a_given_device_time_counts(machine):
    base = [recorded(10, 10) for _ in range(2)]
    result = ft.compare(base, [recorded(10, 0.01, device_ms=50) for _ in base], fail_above=0.05)
    assert result.failed and result.regions[0].new_total_ms == 500


@pytest.mark.parametrize(("batch_ms", "fails"), [(200, False), (1000, True)])
def test_fewer_and_longer_calls_fail_unless_they_take_less_in_all(machine, batch_ms, fails):
    base = [recorded(100, 10) for _ in range(2)]
    result = ft.compare(base, [recorded(1, batch_ms) for _ in base], fail_above=0.05)
    assert result.failed == fails and "number of calls differs" in result.warnings[0]


def test_a_run_that_raised_is_warned_of(run):
    base = run("base", x=1)
    with pytest.raises(KeyError), ft.timed_region("x"):
        raise KeyError
    assert "More calls raised" in ft.compare(base, ft.snapshot()).warnings[0]


def test_warm_up_calls_are_set_up(run, machine):
    base = run("base", x=10)
    ft.reset()
    for call in range(20):
        with ft.timed_region("x", warmup=3):
            machine.cpu(300 if call < 3 else 2)
    assert ft.compare(base, ft.snapshot()).regions[0].break_even_calls == 112


def test_every_process_has_to_make_up_its_set_up(run):
    base = ft.merge(*(ft.load(run("base", x=10)) for _ in range(4)))
    new = ft.merge(*(ft.load(run("new", x=2, set_up_ms=401)) for _ in range(4)))
    assert ft.compare(base, new).break_even.calls == 201


def test_one_run_is_held_against_the_noise_of_several(run):
    for noise in (0.94, 0.97, 1, 1.03, 1.06):
        run("base", x=5 * noise, calls=100)
    for slowdown, fails in ((1.06, False), (1.5, True)):
        new = run("new", x=5 * slowdown, calls=100)
        assert ft.compare("base", new, fail_above=0.02).failed == fails


def test_fail_above_is_a_share_or_a_percentage(run):
    side = run("base", solve=1)
    limits = [ft.compare(side, side, fail_above=each).fail_above for each in (0.05, "5%", "150%")]
    assert limits == [0.05, 0.05, 1.5]
    with pytest.raises(ValueError, match=r"such as 0\.05 or '5%', not 5"):
        ft.compare(side, side, fail_above=5)


@pytest.mark.parametrize("words", ["--vers", "report --form csv", "compare a b --fail 5%"])
def test_flags_cannot_be_abbreviated(python, words):
    source = f"from fhelium_trace.cli import main; exit(main({words.split()}))"
    assert "usage:" in python(source, status=2).stderr

"""What a recorder must have counted, worked out as simply as possible."""

from collections import Counter, defaultdict
from dataclasses import dataclass

MODES = ("off", "events", "sampled", "auto", "exact")


def count_of(distribution):
    return distribution.count if distribution else 0


def assert_counts_add_up(region):
    """`pending` is what the other counts leave over, so a call counted twice makes it negative."""
    assert region.calls == region.warmup_calls + count_of(region.host)
    assert count_of(region.host) == count_of(region.device) + sum(region.untimed.values())
    assert min(region.untimed.values(), default=1) > 0


@dataclass(eq=False)
class Call:
    path: tuple
    tally: Counter
    is_warmup: bool
    fates: frozenset = frozenset()


class Model:
    """A call's fates are what may become of its device side: "device", or a reason for none."""

    def __init__(self):
        self.mode = "auto"
        self.error_was_injected = self.error_was_reported = False
        self.reset()

    def reset(self):
        self.tallies = defaultdict(Counter)  # by path and key
        self.open = defaultdict(list)  # by thread, the innermost last
        self.finished = []

    def enter(self, thread, name, *, key=None, root=False, warmup=0, device=None, every=1):
        if self.mode == "off":
            return None
        stack = self.open[thread]
        above = stack[-1].path if stack and not root else ()
        path = above[: above.index(name) + 1] if name in above else (*above, name)
        tally = self.tallies[path, None if key is None else str(key)]
        call = Call(path, tally, tally["entries"] < warmup)
        if device == "cpu":
            call.fates = {"no_device"}
        elif self.error_was_reported:
            call.fates = {"device_error"}
        else:
            call.fates = {"device", "pending"}
            call.fates |= {"other_stream"} if self.mode in ("auto", "exact") else set()
        if device != "cpu" and every != 1 and tally["entries"]:
            call.fates |= {"sampled_out"}
        tally.update(entries=1, open_calls=1)
        stack.append(call)
        return call

    def leave(self, call, least_ns, most_ns, *, failed=False):
        stack = next((stack for stack in self.open.values() if call in stack), None)
        if stack is None:  # it began while recording was off, or before a reset
            return
        stack.remove(call)
        call.tally.update(calls=1, open_calls=-1, errors=failed, warmup_calls=call.is_warmup)
        if not call.is_warmup:
            call.tally.update(least_ns=least_ns, most_ns=most_ns)
            self.finished.append(call)
            self._expose_to_error(call)

    def record(self, thread, name, host_ns, *, has_device):
        if call := self.enter(thread, name):
            call.fates = {"device" if has_device else "no_device"}
            self.leave(call, host_ns, host_ns)

    def _expose_to_error(self, call):
        if self.error_was_injected and "pending" in call.fates:
            call.fates |= {"device_error"}

    def inject_error(self):
        self.error_was_injected = True
        for call in self.finished:
            self._expose_to_error(call)

    def settle(self):
        """The GPU has finished, and the recorder has had the time to see it."""
        for call in self.finished:
            call.fates -= {"pending"}

    def check(self, snapshot):
        regions = {(region.path, region.key): region for region in snapshot.regions}
        assert regions.keys() == self.tallies.keys()
        for identity, region in regions.items():
            tally = self.tallies[identity]
            assert_counts_add_up(region)
            for name in ("calls", "errors", "warmup_calls", "open_calls"):
                assert getattr(region, name) == tally[name], (identity, name)
            total_ns = round(region.host.total_ms * 1e6) if region.host else 0
            assert tally["least_ns"] <= total_ns <= tally["most_ns"], identity
            fates = [call.fates for call in self.finished if call.tally is tally]
            found = Counter(region.untimed, device=count_of(region.device))
            for fate in set(found).union(*fates):
                certain, possible = fates.count({fate}), sum(fate in each for each in fates)
                assert certain <= found[fate] <= possible, (identity, fate)

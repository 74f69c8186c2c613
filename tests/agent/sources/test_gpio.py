"""libgpiod's own settings, events and errors. A `Wire` stands in for the kernel's line."""

import errno
from collections import deque
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire_agent.sources import Feeds, Gpio, ReadError

gpiod = pytest.importorskip("gpiod")
Edge = gpiod.line.Edge


class Wire:
    """Like the kernel, numbers the edges that were asked for, and drops the oldest from a full queue."""

    def __init__(self):
        self.level, self.failure, self.held = 0, None, False

    def open(self, feeds, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(gpiod, "request_lines", self.request)
            return Gpio(line=17, **options).open(feeds)

    def request(self, path, config, consumer, event_buffer_size):
        self.settings, self.held = config[17], True
        self.sequence, self.events = 0, deque(maxlen=event_buffer_size)
        return self

    def toggle(self, times):
        for _ in range(times):
            self.level ^= 1
            edge = Edge.RISING if self.level else Edge.FALLING
            if self.settings.edge_detection in (edge, Edge.BOTH):
                self.sequence = (self.sequence + 1) % 2**32
                kind = gpiod.EdgeEvent.Type[f"{edge.name}_EDGE"].value
                self.events.append(gpiod.EdgeEvent(kind, 0, 17, self.sequence, self.sequence))

    def get_value(self, line):
        return gpiod.line.Value(self.level)

    def wait_edge_events(self, timeout):
        if self.failure:
            raise self.failure
        return bool(self.events)

    def read_edge_events(self):
        return [self.events.popleft() for _ in range(len(self.events))]

    def release(self):
        self.held = False


@given(st.lists(st.integers(0, 100), max_size=5), st.sampled_from(["rising", "falling", "both"]))
def test_no_pulse_is_lost_when_the_queue_overflows(periods, count):
    wires = Wire(), Wire()
    each, total = (wire.open(Feeds(), count=count, total=wire is wires[1]) for wire in wires)
    for slot, pulses in enumerate(periods):
        for wire in wires:
            wire.toggle(2 * pulses)
        edges = 2 if count == "both" else 1
        assert (each.read(slot), total.read(slot)) == (edges * pulses, edges * sum(periods[: slot + 1]))


def test_the_count_survives_the_wrap_of_the_kernels_numbers(feeds):
    source = (wire := Wire()).open(feeds, count="both")
    wire.sequence = 2**32 - 3
    wire.toggle(1)
    source.read(0)
    wire.toggle(5)
    assert source.read(1) == 5


@pytest.mark.parametrize(
    ("reduce", "levels"), [("last", [0, 0, 1, 1]), ("max", [1, 0, 1, 1]), ("min", [0, 0, 0, 1])]
)
def test_a_level_can_keep_a_short_pulse(feeds, reduce, levels):
    source = (wire := Wire()).open(feeds, reduce=reduce)
    assert [wire.toggle(edges) or source.read(0) for edges in (2, 0, 1, 0)] == levels


def test_the_line_is_an_input_as_configured_until_the_end(feeds):
    (wire := Wire()).open(feeds, pull="up", active_low=True, debounce_s=0.02)
    assert wire.settings == gpiod.LineSettings(
        gpiod.line.Direction.INPUT,
        bias=gpiod.line.Bias.PULL_UP,
        active_low=True,
        debounce_period=timedelta(milliseconds=20),
    )
    feeds.close()
    assert not wire.held


def test_a_lost_chip_is_a_fault_and_never_a_count_of_zero(feeds, monkeypatch):
    source = (wire := Wire()).open(feeds, count="both", total=True)
    monkeypatch.setattr(gpiod, "request_lines", wire.request)
    wire.toggle(3)
    assert source.read(0) == 3
    for wire.failure, cause in [
        (OSError(errno.ENODEV, "No such device"), "No such device"),
        (None, "unknown"),
    ]:
        with pytest.raises(ReadError, match=cause):
            source.read(1)
    wire.toggle(2)
    assert source.read(2) == 5


def test_the_real_binding_s_refusals_are_explained(feeds, tmp_path):
    (tmp_path / "file").touch()
    for chip, cause in [("absent", "`gpioinfo` lists"), ("file", "not a GPIO chip")]:
        with pytest.raises(ReadError, match=cause):
            Gpio(chip=tmp_path / chip, line="GPIO17").open(feeds).read(0)

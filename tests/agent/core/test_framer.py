from hushwire_agent.core import framer
from hushwire_agent.core.agent import Setup
from tests.support.pair import Pair


def test_every_sensor_sends_summaries_when_they_fill_several_frames(monkeypatch):
    monkeypatch.setattr(framer, "FRAME_BYTES", 20)
    pair = Pair(Setup("pi", {"f": list("abcdef")}), budget=1)
    pair.read(*range(40))
    pair.up.clear()
    pair.read(*range(40, 100))
    assert len(pair.frames) > 60
    assert {channel for frame in pair.frames for channel, _ in frame.summaries} == set(range(6))


def test_a_frame_has_room_for_a_summary_of_each_of_its_sensors():
    pair = Pair(Setup("pi", {"f": [f"s{number}" for number in range(1001)]}), most_sensors=1001)
    pair.read(1.0)
    assert [len(frame.parts) for frame in pair.frames] == [framer.FRAME_SENSORS, 1]

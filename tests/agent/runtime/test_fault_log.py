import itertools
import string

import pytest

from hushwire_agent.runtime.fault_log import MOST_CAUSES, MOST_RELAPSES, WINDOW_S, FaultLog


@pytest.fixture
def logged(caplog):
    """Notes an error a second, and gives the lines so far."""
    faults, seconds = FaultLog(), itertools.count()

    def note(errors):
        for error in errors:
            faults.note("s", error, next(seconds))
        return [message.removeprefix("sensor s: ") for message in caplog.messages]

    return note


def test_a_lasting_cause_is_logged_once(logged):
    assert logged([None, *["unplugged"] * 2000, None, None]) == ["unplugged", "reading again"]


@pytest.mark.parametrize("text", ["{}.5 is outside the valid range", "'line {}' is not a number", "at 0x{}f"])
def test_a_changing_value_is_one_cause(logged, text):
    assert logged([*map(text.format, range(-200, 200)), "unplugged"]) == [text.format(-200), "unplugged"]


def test_flapping_is_cut_short_and_hides_no_new_cause(logged):
    assert logged(["CRC", None] * 100 + ["unplugged"]) == ["CRC", "reading again"] * MOST_RELAPSES + [
        "unplugged"
    ]


def test_endless_causes_are_capped_and_the_last_is_logged_later(logged):
    assert len(logged(string.ascii_letters)) == MOST_CAUSES
    assert logged(["unplugged"] * int(WINDOW_S))[MOST_CAUSES:] == ["unplugged"]

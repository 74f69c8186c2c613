import pytest

from hushwire_fusion.sums.bulletins import Bulletins

NAMED = {
    "bulletin": {"window": 7, "level": 20.5, "span": 256},
    "raw": {"mean": 20.5, "spread": 0.4, "typical": 0.3, "doubt": 0.01, "packets": 40},
}
RELEASED = {"bulletin": [7, 20.5, 256], "raw": [20.5, 0.4, 0.3, 0.01, 40]}


@pytest.mark.parametrize("saved", [NAMED, RELEASED])
def test_state_loads_from_either_form_and_is_saved_by_name(saved):
    assert Bulletins(saved).state() == NAMED

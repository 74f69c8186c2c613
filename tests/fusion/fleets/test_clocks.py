import pytest

from hushwire_fusion.fleets.clocks import continued
from hushwire_fusion.records import WallClock

DAY_S = 86_400


def doubts(*stints):
    """Each is a boot, the clock's error and how long it is in use. A minute passes between them."""
    found, true_s = [], 1.8e9
    for boot, error_s, length_s in stints:
        found = continued(found, WallClock.of(boot, error_s), true_s + error_s, 1)
        found[-1] = found[-1]._replace(last_s=true_s + error_s + length_s)
        true_s += length_s + 60
    return "".join("?" if stint.doubted else "." for stint in found)


@pytest.mark.parametrize(
    ("stints", "expected"),
    [
        ([("a", 0, DAY_S), ("a", 3600, 3)], "?."),
        ([("a", 0, DAY_S), ("a", 3600, 3), ("a", 0, 1)], ".?."),
        ([("a", 0, DAY_S), ("b", -3600, 30), ("b", 0, 1)], ".?."),
        ([("a", 0, DAY_S), ("b", -3600, 30), ("c", 0, 1)], ".?."),
        ([("a", 0, DAY_S), ("b", 365 * DAY_S, 30), ("c", 0, 1)], ".?."),
        ([("a", 0, DAY_S), ("a", 3600, 3), ("b", 0, 1)], ".?."),
        ([("a", 0, 30 * DAY_S), ("a", 100, 1)], ".."),  # no more than a month's drift
        ([("a", 0, DAY_S), ("b", 0.5, DAY_S), ("a", 0, 1)], "..."),  # instances take turns
        ([("a", 0, 60), ("a", 1.9, 9), ("a", -1.5, 9), ("a", 0, 1)], ".?.."),  # those two read the same slots
    ],
)
def test_which_clocks_are_doubted(stints, expected):
    assert doubts(*stints) == expected

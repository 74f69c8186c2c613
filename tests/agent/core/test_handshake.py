import pytest

from tests.support.pair import Pair


@pytest.mark.parametrize(("period_s", "longest_s"), [(0.1, 0.1), (60, 1)])
def test_a_new_owner_is_greeted_within_a_period_and_a_second(period_s, longest_s):
    pair = Pair(period_s=period_s)
    for owner in range(10, 30):
        pair.fleet.announce(owner, pair.now)
        pair.exchange([])
        assert not pair.agent.welcome
        pair.now += longest_s
        pair.exchange([])
        assert pair.agent.welcome

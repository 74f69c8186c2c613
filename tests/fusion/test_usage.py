import json
from random import Random

import pytest

from hushwire.protocol.control import MeterReading, Plan
from hushwire_fusion.usage import TOTALS_PER_SPAN, Usage

DAY_S = 86_400
PLAN = Plan(amount=30_000, span_s=DAY_S)


@pytest.mark.parametrize("mean_gap_s", [60, 3000, 20_000])
def test_a_few_totals_give_the_last_span_to_within_one_step(mean_gap_s):
    rng, now, spent = Random(1), 0.0, []
    usage = Usage.first(PLAN, MeterReading(7, 0, 0, 0), now)
    while now < 4 * DAY_S:
        now += rng.expovariate(1 / mean_gap_s)
        spent.append((now, rng.randrange(500)))
        usage = usage.after_count(usage.meter.wire_bytes + spent[-1][1], len(spent), now)
        assert len(usage.totals) <= 2 * TOTALS_PER_SPAN + 2
    usage = Usage.from_json(json.loads(json.dumps(usage.to_json())))

    def truth(since_s):
        return sum(size for time_s, size in spent if time_s > since_s)

    start_s, step_s = now - DAY_S, DAY_S / TOTALS_PER_SPAN
    first_s = min(time_s for time_s, _ in spent if time_s > start_s)
    assert truth(max(start_s + step_s, first_s)) <= usage.spent_since(start_s)[0] <= truth(start_s - step_s)
    assert usage.spent_since(now) == (0, 0)


def test_a_repeat_adds_nothing_and_a_new_device_adds_its_whole_count():
    usage = Usage.first(PLAN, MeterReading(7, 0, 5000, 5), 0)
    usage = usage.after_count(9000, 20, 10).after_count(8000, 15, 11).after_count(9000, 20, 12)
    assert usage.spent_since(-1) == (9000, 20)
    assert usage.after_hello(PLAN, MeterReading(8, 1, 4000, 3), 20).spent_since(-1) == (13_000, 23)


def test_a_count_that_is_new_to_the_service_is_spread_over_its_running_time():
    usage = Usage.first(PLAN, MeterReading(7, 100 * DAY_S, 2_000_000, 10_000), 0)
    assert usage.spent_since(-DAY_S) == (20_000, 100)

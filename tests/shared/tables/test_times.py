from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.tables import Doubt
from hushwire.tables.times import read_times

DATES = {"%Y-%m-%d": None, "%Y.%m.%d": None, "%d %b %Y": None, "%a, %B %d, %Y": None, "%d-%b-%y": None}
DATES |= {"%d/%m/%Y": "dmy", "%d.%m.%y": "dmy", "%m/%d/%y": "mdy", "%y.%m.%d": "ymd"}
CLOCKS = ["%H:%M:%S", "%I:%M:%S %p", "%H:%M:%S.%f", "%H:%M:%S%z", "%H:%M:%S UTC"]


def read(*cells, order=None):
    return read_times(np.array(cells, object), order, []).tolist()


@settings(derandomize=True, max_examples=200)
@given(
    st.lists(st.integers(0, 3 * 10**9), min_size=1, max_size=5),
    st.sampled_from([*DATES]),
    st.sampled_from(CLOCKS),
)
def test_any_moments_come_back_from_any_spelling(seconds, date, clock):
    moments = [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=each) for each in seconds]
    assert read(*(each.strftime(f"{date} {clock}") for each in moments), order=DATES[date]) == seconds


@pytest.mark.parametrize(
    "cell",
    [
        "1970-01-01 24:00",
        "02/01/1970 02:00 GMT+2",
        "2 Jan 1970 00:00 AM",
        "Fri Jan  2 00:00:00 1970",
        "19700102",
    ],
)
def test_spellings_that_loggers_use(cell):
    assert read(cell, order="dmy") == [86_400]


def test_monthly_dates_with_points_raise_no_question():
    assert read("01.01.1970", "01.02.1970", "01.03.1970")[1] == 31 * 86_400


def test_an_order_that_does_not_fit_is_refused_with_one_that_does():
    with pytest.raises(Doubt, match=r"Use --dates mdy$"):
        read("01/30/2024", "01/31/2024", order="dmy")

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire_agent.sources import ReadError, Stdin
from hushwire_agent.sources.text import Parser


def parse(payload, **options):
    return Parser(Stdin(**options)).parse(payload if isinstance(payload, bytes) else payload.encode())


@pytest.mark.parametrize(
    ("payload", "options", "value"),
    [
        ("ON", {}, 1),
        ("true", {}, 1),
        ("False\r\n", {}, 0),
        ('"17.3"', {}, 17.3),
        ("\ufeff17.3\n\0\0", {}, 17.3),
        (b"17.3 \xb0C", {}, 17.3),
        ("−4.5°C", {}, -4.5),
        ("temp=41.6'C\n", {}, 41.6),
        ("frequency(48)=1500000000", {}, 1.5e9),
        ("Humidity: 45 %", {}, 45),
        ("17,3 °C", {"decimal": ","}, 17.3),
        ("Open", {"words": {"open": 1, "closed": 0}}, 1),
        ('{"relay":"OFF"}', {"field": "relay"}, 0),
        ('{"t":17.3}\0', {"field": "t"}, 17.3),
        ('{"battery":"100.00","wind":"3.2 km/h"}', {"field": "wind"}, 3.2),
        ('{"shed":{"t":17.3},"barn":{"t":nan,"h":-inf,"p":ovf}}', {"field": "shed.t"}, 17.3),
        ('{"nan":{"a \\" inf":2},"b":-nan}', {"field": ["nan", 'a " inf']}, 2),
        ('{"ENERGY":{"Power":[12,34]}}', {"field": "ENERGY.Power.1"}, 34),
        ("T=21.5 H=40", {"pattern": r"H=(\S+)"}, 40),
        ("up 3 days\nrelay ON\n", {"pattern": r"^relay (\w+)$"}, 1),
        ('{"SerialReceived":"w;12.5;kg"}', {"field": "SerialReceived", "pattern": ";(.*);"}, 12.5),
    ],
)
def test_payloads_as_devices_send_them(payload, options, value):
    assert parse(payload, **options) == value


@pytest.mark.parametrize(
    "payload",
    [
        *("1,234 W", "1 234", "0x1F", "12:30", "1.2.3", "2027-01-02", "1.2k", "3M", "1e", "21.5 45", "<0.1"),
        *(
            "404 Not Found",
            "3 retries",
            "Error: 5",
            "errno=5",
            "timeout: 30 s",
            "Attempt: 3",
            "T=1 H=2",
            "E5",
        ),
        *("Online", "17.3\0junk", "1\x007\0", "nan °C", "5 ft 11 in"),
    ],
)
def test_what_is_in_doubt_is_no_reading(payload):
    with pytest.raises(ReadError, match=r"is not a (finite )?number"):
        parse(payload)


@pytest.mark.parametrize(
    ("payload", "options", "cause"),
    [
        ('{"t":1}', {}, "set field"),
        ("17,3", {}, 'set decimal = ","'),
        ("1.234", {"decimal": ","}, "not a number"),
        ("T=1 H=2", {}, "set pattern"),
        ("open", {}, "in words"),
        ("T=1", {"pattern": "H=(.*)"}, "pattern is not found"),
        ('{"t":nan}', {"field": "t"}, "not a finite number"),
        pytest.param('"' + '\\"' * 30_000, {"field": "t"}, "not JSON", id="unended"),
    ],
)
def test_a_fault_names_its_cause(payload, options, cause):
    with pytest.raises(ReadError, match=cause):
        parse(payload, **options)


@pytest.mark.parametrize(("first", "second"), [(b"999 W", b"1.2 kW"), (b"temp=999", b"hum=40")])
def test_a_sensor_keeps_its_unit_and_label(first, second):
    parser = Parser(Stdin())
    assert parser.parse(first) == 999
    with pytest.raises(ReadError, match="changed from"):
        parser.parse(second)
    assert parser.parse(first) == 999


UNITS = "°C C °F K % %RH hPa mbar inHg V mV A W kW kWh Hz lx ppm µg/m³ ug/m3 dBm km/h m/s m³/h L/min mm RPM °"


@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["", " "]),
    st.sampled_from(UNITS.split()),
)
def test_a_unit_never_changes_the_number(value, gap, unit):
    assert parse(f"{value}{gap}{unit}") == value


@given(st.text() | st.sampled_from(["nan", '" nan "', "\\", "-inf"]))
def test_mending_a_nan_changes_no_key(key):
    assert parse(f'{{"other key":nan,{json.dumps(key)}:5}}', field=[key]) == 5

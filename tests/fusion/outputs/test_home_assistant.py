import pytest

from hushwire.settings import FleetSettings
from hushwire_fusion.outputs.home_assistant import classes


@pytest.mark.parametrize(
    ("unit", "kind", "chosen", "expected"),
    [
        ("kWh", None, None, ("kWh", "energy", "total_increasing")),
        ("kWh", "gauge", None, ("kWh", "energy_storage", "measurement")),
        ("kWh", "gauge", "energy", ("kWh", "energy", "total")),
        ("W", None, None, ("W", "power", "measurement")),
        ("m3", None, None, ("m³", "water", "total_increasing")),
        ("m³", None, "gas", ("m³", "gas", "total_increasing")),
        ("L", None, "volume", ("L", "volume", "total_increasing")),
        ("kvarh", "gauge", "reactive_energy", ("kvarh", "reactive_energy", "total")),
        ("EUR", "total", "monetary", ("EUR", "monetary", "total")),
        ("L", None, None, ("L", "volume_storage", "measurement")),
        ("L", "total", None, ("L", "water", "total_increasing")),
        ("°C", "total", None, ("°C", None, "total_increasing")),
        ("%", None, None, ("%", None, "measurement")),
        ("%", None, "humidity", ("%", "humidity", "measurement")),
        ("deg", None, None, ("°", None, "measurement_angle")),
        ("", None, None, (None, None, "measurement")),
    ],
)
def test_classes_follow_from_unit_and_kind(unit, kind, chosen, expected):
    assert classes(FleetSettings(unit=unit, kind=kind), chosen) == expected

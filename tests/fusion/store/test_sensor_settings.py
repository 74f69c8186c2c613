from contextlib import closing

import pytest

from hushwire.config import checked
from hushwire.errors import InputError
from hushwire.settings import FleetSettings
from hushwire_fusion.config import FleetConfig
from hushwire_fusion.store.writer import Writer


def start(store, **sensors):
    """What the service does with its config."""
    config = checked(FleetConfig, {"unit": "°C", "sensors": sensors}, "config")
    fleet = store.catalogue.configure("cold", config, 0)
    store.catalogue.sensors.configure(fleet, config.sensors)
    return fleet


def seen_by_owner(store, fleet):
    with closing(Writer(store.engine)) as writer:
        return writer.listings()[0].revision, writer.sensor_limits(fleet.id)


def test_the_config_applies_only_what_has_changed_in_it(store):
    fleet = start(store, freezer={"label": "Freezer", "alarm_above": -15}, door={"label": "Door"})
    store.catalogue.sensors.amend(fleet, "freezer", {"alarm_above": -12, "location": "Cellar"})
    revision, limits = seen_by_owner(store, fleet)
    assert limits == {"freezer": (-12, None)}

    start(store, freezer={"label": "Freezer", "alarm_above": -15})
    assert seen_by_owner(store, fleet) == (revision, limits)

    start(store, freezer={"alarm_above": -15, "alarm_below": -30})
    assert seen_by_owner(store, fleet) == (revision + 1, {"freezer": (-12, -30)})
    settings = store.catalogue.sensors.settings(fleet, "freezer")
    assert (settings.label, settings.location) == (None, "Cellar")


def test_a_fleets_new_settings_leave_its_sensors_alone(store):
    fleet = start(store, freezer={"alarm_above": 0})
    store.catalogue.put("cold", FleetSettings(budget=0.5), 0)
    assert seen_by_owner(store, fleet)[1] == {"freezer": (0, None)}


def test_limits_that_leave_no_safe_reading_are_refused(store):
    fleet = start(store, freezer={"alarm_above": -15})
    with pytest.raises(InputError, match="'freezer': alarm_below is over alarm_above"):
        store.catalogue.sensors.amend(fleet, "freezer", {"alarm_below": 5})
    assert seen_by_owner(store, fleet)[1] == {"freezer": (-15, None)}

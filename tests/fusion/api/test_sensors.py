import csv
import io

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.scripted import ScriptedFleet

LABEL, LOCATION = '=1+1, "Kühl" \\ <b>', "Hall} 2"


@pytest.fixture(scope="module")
def fleet(rig):
    fleet = ScriptedFleet(rig, "captioned")
    fleet.say([("wall", -2, 1.0), ("roof", -2, 2.0)])
    return fleet


def patch(fleet, sensor, **changes):
    return fleet.rig.http.patch(f"/v1/fleets/{fleet.name}/sensors/{sensor}", json=changes)


def test_labels_stay_text_in_estimates_csv_and_metrics(fleet, rig):
    patch(fleet, "wall", label=LABEL).raise_for_status()
    assert patch(fleet, "wall", location=LOCATION).json()["label"] == LABEL

    (found,) = rig.get("/captioned/estimates", search="kühl")["estimates"]
    assert (found["sensor"], found["label"], found["location"]) == ("wall", LABEL, LOCATION)
    rows = csv.DictReader(io.StringIO(rig.http.get("/v1/fleets/captioned/estimates?format=csv").text))
    assert [(row["label"], row["location"]) for row in rows] == [("", ""), (f"'{LABEL}", LOCATION)]
    families = {
        family.name: family for family in text_string_to_metric_families(rig.http.get("/metrics").text)
    }
    wanted = {key: found[key] for key in ("sensor", "agent", "label", "location")} | {"fleet": "captioned"}
    assert wanted in [sample.labels for sample in families["hushwire_sensor_info"].samples]

    assert patch(fleet, "wall", label=None, location="").json() == rig.get("/captioned/sensors/roof") | {
        "name": "wall"
    }


@pytest.mark.parametrize(
    "changes", [{"label": "a\nb"}, {"location": "x" * 101}, {"alarm_above": "hot"}, {"colour": "red"}]
)
def test_a_bad_setting_is_refused_by_name(fleet, changes):
    answer = patch(fleet, "roof", **changes)
    assert answer.status_code == 422
    assert next(iter(changes)) in answer.json()["detail"]


def readings(fleet, sensor):
    return [row["value"] for row in fleet.rig.get(f"/{fleet.name}/sensors/{sensor}/readings")["readings"]]


def test_history_and_settings_follow_a_sensor_through_a_new_name_and_a_new_device(rig):
    fleet = ScriptedFleet(rig, "renamed")
    fleet.say([("t1", -5, 1.0), ("t2", -5, 9.0)], agent="old-pi")
    assert patch(fleet, "t1", name="t2", label="Not applied").status_code == 409
    assert patch(fleet, "t1", name="freezer", location="Cellar").json()["name"] == "freezer"
    assert "still uses the name 't1'" in patch(fleet, "t2", name="t1").json()["detail"]
    fleet.say([("t1", -4, 2.0)], agent="old-pi")

    fleet.leave("old-pi")
    rig.http.delete(f"{fleet.path}/sensors/freezer").raise_for_status()
    fleet.say([("t1", -3, 3.0)], agent="new-pi")

    assert readings(fleet, "freezer") == [1, 2, 3]
    assert [
        (e["sensor"], e["agent"], e["label"], e["location"])
        for e in rig.get("/renamed/estimates")["estimates"]
    ] == [
        ("freezer", "new-pi", None, "Cellar"),
        ("t2", "old-pi", None, None),
    ]

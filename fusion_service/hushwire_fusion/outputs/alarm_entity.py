"""Home Assistant's binary sensor for a sensor's alarms. It reads the same republished estimate."""

from collections.abc import Mapping

_IS_ON = "{{ 'ON' if value_json.alarm else 'OFF' }}"
_ATTRIBUTES = "{{ {'kind': value_json.alarm} | tojson }}"


def alarm_entity(sensor: Mapping[str, object], status_topic: str) -> dict[str, object]:
    """From the sensor's own entity. It stays available with no value, since that may be the alarm."""
    return {key: sensor[key] for key in ("state_topic", "json_attributes_topic", "device", "origin")} | {
        "name": f"{sensor['name']} alarm",
        "unique_id": f"{sensor['unique_id']}/alarm",
        "device_class": "problem",
        "value_template": _IS_ON,
        "json_attributes_template": _ATTRIBUTES,
        "availability": [{"topic": status_topic}],
    }

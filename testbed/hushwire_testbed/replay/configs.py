"""The configs that run a trial for real."""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from hushwire.settings import FleetSettings
from hushwire_testbed.names import safe_names
from hushwire_testbed.replay.trial import Trial


def for_service(file: str, columns: Sequence[str], trial: Trial) -> str:
    defaults = FleetSettings().model_dump(mode="json")
    tables = []
    for name, settings in zip(_fleets(file, columns, trial), trial.columns, strict=False):
        always = {"mode", "period_s", "window" if settings.mode == "sums" else "budget"}
        values = settings.model_dump(mode="json").items()
        tables.append(
            f"[fleets.{name}]\n" + _lines({k: v for k, v in values if k in always or v != defaults[k]})
        )
    return "\n".join(tables)


def for_agent(file: str, columns: Sequence[str], trial: Trial) -> str:
    """The device's; or in a fleet, that of the first column's device."""
    tables = [_lines({"data_plan": trial.data_plan, "keepalive_s": trial.keepalive_s})]
    tables.append("[broker]\n" + _lines({"host": "localhost"}))
    for fleet, name, column in zip(_fleets(file, columns, trial), safe_names(columns), columns, strict=False):
        tables.append(
            f"[sensors.{name}]\n" + _lines({"fleet": fleet, "kind": "csv", "path": file, "column": column})
        )
    return "\n".join(filter(None, tables))


def _fleets(file: str, columns: Sequence[str], trial: Trial) -> list[str]:
    return safe_names(columns if trial.device else [PurePath(file).stem[:24].replace(" ", "-")])


def _lines(values: Mapping[str, object]) -> str:
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in values.items()
        if value is not None
    )

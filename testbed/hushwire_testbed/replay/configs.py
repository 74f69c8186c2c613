"""The configs that run a trial for real."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

from hushwire.settings import FleetSettings
from hushwire_testbed.names import safe_names
from hushwire_testbed.replay.trial import Trial
from hushwire_testbed.toml import toml


def for_service(file: str, columns: Sequence[str], trial: Trial) -> str:
    defaults = FleetSettings().model_dump(mode="json")
    tables = []
    for name, settings in zip(_fleets(file, columns, trial), trial.columns, strict=False):
        always = {"mode", "period_s", "window" if settings.mode == "sums" else "budget"}
        values = settings.model_dump(mode="json").items()
        tables.append(
            f"[fleets.{name}]\n" + toml({k: v for k, v in values if k in always or v != defaults[k]})
        )
    return "\n".join(tables)


def for_agent(file: str, columns: Sequence[str], trial: Trial, read_as: Mapping[str, object]) -> str:
    """The device's; or in a fleet, that of the first column's device. `read_as` has the reader's options."""
    tables = [toml({"data_plan": trial.data_plan, "keepalive_s": trial.keepalive_s})]
    tables.append("[broker]\n" + toml({"host": "localhost"}))
    for fleet, name, column in zip(_fleets(file, columns, trial), safe_names(columns), columns, strict=False):
        source = {"fleet": fleet, "kind": "csv", "path": file, "column": column, **read_as}
        tables.append(f"[sensors.{name}]\n" + toml(source))
    return "\n".join(filter(None, tables))


def _fleets(file: str, columns: Sequence[str], trial: Trial) -> list[str]:
    return safe_names(columns if trial.device else [PurePath(file).stem[:24].replace(" ", "-")])

"""Writing a config. JSON spells its strings and numbers as TOML does."""

import json
from collections.abc import Mapping


def toml(values: Mapping[str, object]) -> str:
    """A line for each key that has a value."""
    return "".join(f"{key} = {_text(value)}\n" for key, value in values.items() if value is not None)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)} = {_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_text, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)

"""JSON as the API and the outputs both write it."""

from pydantic_core import to_json


def as_json(value: object) -> bytes:
    """Compact UTF-8, in which a number that is not finite is null."""
    return to_json(value, inf_nan_mode="null")

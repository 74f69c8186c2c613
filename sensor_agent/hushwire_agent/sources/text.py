"""A number in a file, an output or a message: plain, or a field of a JSON document."""

import json
import reprlib
from collections.abc import Sequence
from typing import Any

from hushwire_agent.sources.source import Blocking, ReadError

MAX_BYTES = 65_536


class FieldAbsent(ReadError):
    """The document is sound, but says nothing of this field."""


class Textual(Blocking):
    """`field` is a dotted path such as "BME280.Temperature", or a list of keys if one of them holds a dot."""

    field: str | tuple[str, ...] | None = None

    def parse(self, text: bytes) -> float:
        if len(text) > MAX_BYTES:
            raise ReadError(f"more than {MAX_BYTES:,} bytes where a number was expected")
        decoded = text.decode(errors="replace").strip()
        if self.field is None:
            return number(decoded)
        try:
            document = json.loads(decoded)
        except (ValueError, RecursionError):
            raise ReadError(f"{reprlib.repr(decoded)} is not JSON") from None
        return number(_lookup(document, self.field.split(".") if isinstance(self.field, str) else self.field))


def number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise ReadError(f"{reprlib.repr(value)} is not a number") from None


def _lookup(document: Any, keys: Sequence[str]) -> Any:
    try:
        for key in keys:
            document = document[int(key) if isinstance(document, list) else key]
    except (LookupError, TypeError, ValueError):
        raise FieldAbsent(f"the JSON has no field {'.'.join(keys)}") from None
    return document

"""Finding one sensor's value in a file, an output or a message."""

import functools
import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from pydantic import Field, JsonValue, field_validator

from hushwire_agent.sources.errors import ReadError, Unrelated
from hushwire_agent.sources.numbers import number
from hushwire_agent.sources.plain import PlainReader
from hushwire_agent.sources.source import Blocking

MAX_BYTES = 65_536

# A string, to be left alone, or what printf and Arduino write for a failed reading.
_STRING_OR_NAN = re.compile(r'("(?:\\.|[^"\\])*+"?)|[-+]?\b(?:nan|inf(?:inity)?|ovf)\b', re.I)
_NOT_JSON = object()


class Textual(Blocking):
    """`match` picks the device, `field` a part of its JSON, and `pattern` a part of that text.

    `field` is a dotted path such as "BME280.Temperature", or a list of keys if one of them holds a dot.
    """

    match: dict[str, JsonValue] = Field(default_factory=dict)
    field: str | tuple[str, ...] | None = None
    pattern: str | None = None
    words: dict[str, float] = Field(default_factory=dict)
    decimal: Literal[".", ","] = "."

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            groups = re.compile(pattern or "").groups
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if groups > 1:
            raise ValueError("only the value may be in a group; write the others as (?:...)")
        return pattern


class Parser:
    """Turns one sensor's texts into values. In a `mixed` stream, text that is not JSON is unrelated."""

    def __init__(self, options: Textual, *, mixed: bool = False) -> None:
        field = options.field
        self._path = field.split(".") if isinstance(field, str) else field
        self._wanted = list(_conditions(options.match))
        self._pattern = re.compile(options.pattern, re.MULTILINE) if options.pattern else None
        self._plain = PlainReader(options.words, options.decimal)
        self._not_json = Unrelated if mixed or options.match else ReadError

    def parse(self, payload: bytes) -> float:
        if len(payload) > MAX_BYTES:
            raise self._not_json(f"more than {MAX_BYTES:,} bytes where a number was expected")
        value = _decoded(payload) if self._path is None and not self._wanted else self._select(payload)
        if self._pattern:
            text = value if isinstance(value, str) else json.dumps(value)
            found = self._pattern.search(text)
            if found is None:
                raise Unrelated(f"the pattern is not found in {reprlib.repr(text)}")
            value = found[self._pattern.groups] or ""
        return self._plain.read(value) if isinstance(value, str) else number(value)

    def _select(self, payload: bytes) -> Any:
        document = _document(payload)
        if document is _NOT_JSON:
            raise self._not_json(f"{reprlib.repr(_decoded(payload))} is not JSON")
        for path, wanted in self._wanted:
            found = _lookup(document, path)
            if found != wanted and str(found) != str(wanted):  # some devices quote their ids
                raise Unrelated(f"the JSON is from another device: its {'.'.join(path)} is not {wanted!r}")
        return _decoded(payload) if self._path is None else _lookup(document, self._path)


def _conditions(match: Mapping[str, Any], prefix: Sequence[str] = ()) -> Iterator[tuple[list[str], Any]]:
    """Each path and its value. TOML makes nested tables of a dotted key, unless it is quoted."""
    for key, wanted in match.items():
        path = [*prefix, *key.split(".")]
        if isinstance(wanted, dict):
            yield from _conditions(wanted, path)
        else:
            yield path, wanted


def _decoded(payload: bytes) -> str:
    try:
        text = payload.decode("utf-8-sig")
    except UnicodeDecodeError:  # small devices send the degree sign as one byte
        text = payload.decode("latin-1")
    return text.strip().rstrip("\0").rstrip()


@functools.lru_cache(maxsize=4)
def _document(payload: bytes) -> Any:
    """Cached, since many sensors may share one message."""
    text = _STRING_OR_NAN.sub(lambda found: found[1] or "NaN", _decoded(payload))
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _lookup(document: Any, keys: Sequence[str]) -> Any:
    try:
        for key in keys:
            document = document[int(key) if isinstance(document, list) else key]
    except (LookupError, TypeError, ValueError):
        raise Unrelated(f"the JSON has no field {'.'.join(keys)}") from None
    return document

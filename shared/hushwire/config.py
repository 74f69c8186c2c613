"""Reading TOML configs and secrets, with messages that name the key at fault."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from hushwire.errors import InputError

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
"""A fleet, agent or sensor name: safe as one level of a topic, a URL path or a file name."""


def _checked_host(host: str) -> str:
    if not all(0 < len(label) < 64 for label in host.removesuffix(".").split(".")):
        raise ValueError("a host name has 1 to 63 characters between its dots")
    return host


Host = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:%-]{1,253}$"), AfterValidator(_checked_host)]
"""A host name or an IP address. Python's resolver raises UnicodeError, and not OSError, for any other."""

Model = TypeVar("Model", bound=BaseModel)

_PLAIN = {"extra_forbidden": "unknown key", "missing": "this key is required"}
_MOST_CAUSES = 5


class Strict(BaseModel):
    """Frozen, and refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )


def describe(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors as `key: cause`. The value is left out, since it may be a secret."""
    cause = _PLAIN.get(error["type"], error["msg"].removeprefix("Value error, "))
    if error["type"] == "string_pattern_mismatch" and error["ctx"]["pattern"] == NAME_PATTERN:
        cause = "a name is 1 to 64 letters, digits, '_', '-' and '.', and does not start with '-' or '.'"
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    return f"{key}: {cause}" if key else cause


def causes(error: ValidationError) -> str:
    return "; ".join(describe(item) for item in error.errors()[:_MOST_CAUSES])


def checked(model: type[Model], values: Mapping[str, Any], where: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{where}: {causes(error)}") from None


def load(model: type[Model], path: Path) -> Model:
    return checked(model, read_toml(path), str(path))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None


def secret(path: Path | None, variable: str) -> str | None:
    """The secret in the file, if one is named, or else in the environment variable."""
    if path is None:
        return os.environ.get(variable) or None
    if text := read_text(path).strip():
        return text
    raise InputError(f"{path} is empty")

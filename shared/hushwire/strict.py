"""Frozen dataclasses that carry their limits for pydantic, without importing it.

`hushwire.config` and the REST interface check values against them. A running agent needs only the checked
values, and is a fifth smaller without the checker.
"""

import dataclasses
import json
from typing import Annotated, Any, ClassVar, dataclass_transform


def option(
    default: Any = dataclasses.MISSING, *, default_factory: Any = dataclasses.MISSING, **limits: object
) -> Any:
    """A field. `limits` are arguments of `pydantic.Field`."""
    return dataclasses.field(default=default, default_factory=default_factory, metadata=limits)


class Rule:
    """Stands for `pydantic.Field(**limits)` inside `Annotated`."""

    def __init__(self, **limits: Any) -> None:
        self._limits = limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Field

        return handler.generate_schema(Annotated[source, Field(**self._limits)])


@dataclass_transform(kw_only_default=True, frozen_default=True)
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)


class Strict(_Frozen):
    """When checked, it refuses unknown keys, NaN and infinity."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False, "hide_input_in_errors": True}

    def __post_init__(self) -> None:
        """Raise ValueError if the values do not fit each other."""

    def plain(self) -> dict[str, Any]:
        """Every field, as JSON's values."""
        values: dict[str, Any] = json.loads(json.dumps(dataclasses.asdict(self), default=str))
        return values

    def given(self) -> dict[str, Any]:
        """The part of `plain` that differs from the defaults."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        return {name: value for name, value in self.plain().items() if getattr(self, name) != defaults[name]}

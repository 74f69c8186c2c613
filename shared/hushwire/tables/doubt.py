"""Errors in reading a table, above all those that one option of `read_recording` settles."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from hushwire.errors import InputError

Option = Literal["missing", "period_s", "decimal", "dates"]


class Doubt(InputError):
    """`advice` names a flag of `hushwire replay`. A caller without that flag words its own from `option`."""

    def __init__(self, cause: str, option: Option, advice: str) -> None:
        super().__init__(cause, option, advice)
        self.cause, self.option, self.advice = cause, option, advice

    def __str__(self) -> str:
        return self.advising(self.advice)

    def advising(self, advice: str) -> str:
        """The message, with other advice."""
        return f"{self.cause}. {advice}"


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put the file's name before each error."""
    try:
        yield
    except Doubt as doubt:
        raise Doubt(f"{path}: {doubt.cause}", doubt.option, doubt.advice) from doubt
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error

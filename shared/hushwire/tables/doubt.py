"""What a table leaves open, and one option of `read_recording` settles."""

from typing import Literal

from hushwire.errors import InputError

Option = Literal["columns", "missing", "period_s", "decimal", "dates"]


class Doubt(InputError):
    """`advice` names a flag of `hushwire replay`. A caller without that flag words its own from `option`."""

    def __init__(self, cause: str, option: Option, advice: str) -> None:
        super().__init__(cause, option, advice)
        self.cause, self.option, self.advice = cause, option, advice

    def __str__(self) -> str:
        return self.advising(self.advice)

    def advising(self, advice: str) -> str:
        """The message, with other advice."""
        return self.cause + ("\n" if "\n" in self.cause else ". ") + advice

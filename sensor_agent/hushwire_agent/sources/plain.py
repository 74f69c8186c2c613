"""One value as a device prints it: "17.3", "ON", "17.3 °C" or "temp=41.6'C".

Anything that could be read in two ways is refused, such as "1,234", "0x1F", "12:30" or "404 Not Found".
"""

import re
import reprlib
from collections.abc import Mapping

from hushwire_agent.sources.errors import ReadError
from hushwire_agent.sources.numbers import number

_STATES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

# Units are listed, since any word after a number would let "3 retries" pass. A lone k or M is a multiplier.
_DEGREES = r"(?:[°º˚'*]|deg(?:rees?)?) ?"
_SYMBOL = (
    r"[nuµμmcdhkKMG]?(?:[AVWJNSTBLFvwlgms]|Ω|Ω|(?i:wh|ah|varh?|vah?|hz|pa|bar|ohms?|sv|bit|bps|lx|lux|lm))"
    r"|[CKch℃℉]|[KMG]iB"
    r"|(?i:pp[mbt]|db[mac]?|rpm|psi|atm|(?:mm|in) ?hg|mph|kph|kmh|kn|kts?|knots|in|ft|mi|lbs?|oz|gal|[gl]pm"
    r"|sec|min|hr|ph|ntu|cp[ms]|aqi|iaq|uvi|rh|rad|celsius|fahrenheit|kelvin|percent|volts?|amps?|watts?)"
)
_FACTOR = rf"(?:{_SYMBOL})(?:\^?[23]|[²³])?"
_UNIT = rf"{_DEGREES}(?i:[cfk]|celsius|fahrenheit)?|% ?(?i:rh)?|‰|{_FACTOR}(?:/{_FACTOR})?"
_VALUE = re.compile(
    r"(?:(?P<label>[A-Za-z][\w.()-]{0,40}) ?(?P<sign>[=:]) *)?"
    r"(?P<number>[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)))"
    rf"\s*(?P<unit>{_UNIT})?"
)
_COMPLAINT = re.compile(r"err|fail|fault|warn|fatal|exce|timeout|retr|status|code|^(?:e|rc|exit)$", re.I)
_POINT_FOR_COMMA = str.maketrans(",.", ".,")


class PlainReader:
    """Reads one sensor's values. A change of label or unit, as from W to kW, is a fault."""

    def __init__(self, words: Mapping[str, float], decimal: str) -> None:
        self._words = (
            _STATES | {word.casefold(): value for word, value in words.items()} if words else _STATES
        )
        self._comma = decimal == ","
        self._first: dict[str, str] = {}

    def read(self, text: str) -> float:
        text = text.strip().strip('"')
        if (state := self._words.get(text.casefold())) is not None:
            return state
        spelt = text.replace("−", "-")
        found = _VALUE.fullmatch(spelt.translate(_POINT_FOR_COMMA) if self._comma else spelt)
        if found is None or _is_remark(found):
            raise ReadError(f"{reprlib.repr(text)} is not a number{self._advice(text)}")
        value = number(found["number"])
        for part in ("label", "unit"):
            if (name := found[part]) and _bare(name) != _bare(first := self._first.setdefault(part, name)):
                raise ReadError(f"the {part} changed from {first!r} to {name!r}; set pattern to choose one")
        return value

    def _advice(self, text: str) -> str:
        if text.startswith(("{", "[")):
            return "; if it is JSON, set field"
        if not self._comma and re.search(r"\d,\d", text):
            return '; if its comma is a decimal mark, set decimal = ","'
        if re.search(r"\d", text):
            return "; set pattern to pick one out"
        return "; if it is a state, give it a value in words" if text.isalpha() else ""


def _is_remark(found: re.Match[str]) -> bool:
    """Whether this is likelier a line of a log, like "errno=5" or "Attempt: 3", than a reading."""
    label = found["label"]
    return bool(label and (_COMPLAINT.search(label) or (found["sign"] == ":" and not found["unit"])))


def _bare(name: str) -> str:
    return re.sub(_DEGREES, "", name)
